"""The examples of octile.compat, under octile and under the peer, with only the import changed."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from bench import HERE, Bench, Row

_IMPORT = "from octile.compat import nncf\n"
_NNCF_EXAMPLES = {"restorer512": ("nncf_generator.py", 4), "deep_residual": ("nncf_subgraph.py", 32)}
_TABLE_CASE = "detector640"


def _for_nncf(example: Path, folder: Path) -> Path:
    source = example.read_text(encoding="utf-8")
    if source.count(_IMPORT) != 1:
        sys.exit(f"{example} no longer has the line {_IMPORT!r}")
    copy = folder / example.name
    copy.write_text(source.replace(_IMPORT, "import nncf\n"), encoding="utf-8")
    return copy


def _nncf_example(bench: Bench, case: str) -> Iterator[Row]:
    name, usual = _NNCF_EXAMPLES[case]
    example, count = HERE.parent / "examples" / name, bench.count(case, usual)
    photos = bench.folder(bench.material.photos, count)
    for tool, script in (("octile", example), ("nncf", _for_nncf(example, bench.scratch))):
        if bench.wants(tool):
            words: list[str | Path] = [bench.model(case), photos, bench.fresh_output(), f"--subset-size={count}"]
            spent = bench.measure(f"compat {case} {tool}", [sys.executable, script, *words])
            yield {"model": case, "example": name, "samples": count, "tool": tool, **asdict(spent)}


def _onnxruntime_example(bench: Bench, case: str) -> Row:
    """Its script measures by itself, since it also follows memory over time."""
    count, record = bench.count(case, 4000), bench.results / "compat-onnxruntime.txt"
    photos = bench.folder(bench.material.photos, min(count, len(bench.material.photos)))
    flags = [f"--count={min(count, 40)}", f"--long={count}", f"--max-memory={bench.limits.megabytes / 1000:.1f}"]
    with record.open("wb") as output:
        script = HERE / "compat_onnxruntime.py"
        code = subprocess.run([sys.executable, script, bench.model(case), photos, *flags], stdout=output).returncode
    row = {"model": case, "example": "onnxruntime_table.py", "samples": count, "tool": "octile and onnxruntime"}
    return row | {"failure": f"fails ({code})" if code else None, "see": record.name}


def compat(bench: Bench) -> Iterator[Row]:
    for case in bench.cases(*_NNCF_EXAMPLES, _TABLE_CASE):
        if case in _NNCF_EXAMPLES:
            yield from _nncf_example(bench, case)
        elif case == _TABLE_CASE and bench.wants("octile and onnxruntime"):
            yield _onnxruntime_example(bench, case)
