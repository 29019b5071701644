"""The examples of octile.compat, under octile and under the peer, with only the import changed."""

import sys
from collections.abc import Iterator
from pathlib import Path

from bench import Bench, Row, Tool, Unmeasured
from material import photos_in
from samples import linked
from sources import HERE

EXAMPLES = {"restorer512": "nncf_generator.py", "deep_residual": "nncf_subgraph.py"}
_IMPORT = "from octile.compat import nncf\n"
_PEER_SECONDS = 150


def _for_nncf(example: Path, folder: Path) -> Path:
    source = example.read_text(encoding="utf-8")
    if source.count(_IMPORT) != 1:
        raise Unmeasured(f"{example} no longer has the line {_IMPORT!r}")
    copy = folder / example.name
    copy.write_text(source.replace(_IMPORT, "import nncf\n"), encoding="utf-8")
    return copy


def compat(bench: Bench, case: str) -> Iterator[Row]:
    if case not in EXAMPLES:
        raise Unmeasured(f"only {' and '.join(EXAMPLES)} have an example")
    stock, example, count = bench.stock, HERE.parent / "examples" / EXAMPLES[case], bench.count(case)
    photos = linked(photos_in(stock.material(case).calibration), count, stock.new_folder())
    scripts = {Tool("octile"): example, Tool("nncf", seconds=_PEER_SECONDS): _for_nncf(example, stock.new_folder())}
    for tool in bench.wanted(*scripts):
        words: list[str | Path] = [
            stock.model(case),
            photos,
            stock.new_folder() / tool.output,
            f"--subset-size={count}",
        ]
        cost = bench.measure(f"compat {case} {tool.name}", [sys.executable, scripts[tool], *words], tool.seconds)
        yield {"example": example.name, "samples": count, "tool": tool.name, **vars(cost)}
