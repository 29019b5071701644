"""How the speed of results changes with --tune, and without each rewrite."""

import json
from collections.abc import Iterator
from pathlib import Path

import onnx
from bench import Bench, Row, Tool
from cases import case_named
from suite_quality import judged

_SAMPLES_FOR_TIMING = 4


def tune(bench: Bench, case: str) -> Iterator[Row]:
    for runtime in case_named(case).runtimes:
        target = ("--target", runtime)
        tools = bench.wanted(
            Tool(f"octile for {runtime}", target), Tool(f"octile tuned {runtime}", (*target, "--tune"))
        )
        yield from judged(bench, case, runtime, [bench.result(tool, case, bench.count(case)) for tool in tools])


def _rewrites_in(result: Path) -> list[str]:
    records = [each.value for each in onnx.load(result).metadata_props if each.key == "octile.rewrites"]
    return list(json.loads(records[0])["made"]) if records else []


def _gains(bench: Bench, case: str, runtime: str) -> Iterator[Row]:
    """Refinements are left out, since they would lift other layers in each form."""
    flags = ("--target", runtime, "--effort", "quick", "--no-verify")
    count = bench.count(case, _SAMPLES_FOR_TIMING)
    with_all = bench.run(Tool(f"octile {runtime}", flags), case, count)
    if with_all.cost.failure:
        yield with_all.row()
        return
    made = _rewrites_in(with_all.path)
    others = {name: [each for each in made if each != name] for name in made}
    if made[1:]:
        others["all"] = []
    for name, kept in others.items():
        for tool in bench.wanted(Tool(f"octile {name} {runtime}", (*flags, "--rewrites", ",".join(kept) or "none"))):
            without = [bench.run(tool, case, count)]
            (verdict,) = bench.judge(
                f"{case} {name}", runtime, with_all.path, bench.stock.samples(case, count), without
            )
            gain = None if verdict["failure"] else 1 / verdict["speedup"]
            yield {"runtime": runtime, "tool": "octile", "rewrite": name, "gain": gain, "failure": verdict["failure"]}


def rewrites(bench: Bench, case: str) -> Iterator[Row]:
    for runtime in case_named(case).runtimes:
        yield from _gains(bench, case, runtime)
