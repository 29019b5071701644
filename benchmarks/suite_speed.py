"""How fast the results of small vision networks are: beside NNCF's, with --tune, and without each rewrite."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import onnx
from bench import Bench, Row, Tool
from suite_quality import judged

_RUNTIMES = ("onnxruntime", "openvino")
_USUAL_CASES = ("mobilenetv3", "resnet18", "minilm")
_SAMPLES_FOR_TIMING = 4


def speed(bench: Bench) -> Iterator[Row]:
    runs = [
        (runtime, Tool(f"octile {name} {runtime}", ("--target", runtime, *flags)))
        for runtime in _RUNTIMES
        for name, flags in (("default", ()), ("tuned", ("--tune",)))
    ]
    for case in bench.cases(*_USUAL_CASES):
        yield from judged(bench, "speed", case, [*runs, ("openvino", Tool("nncf"))])


def _rewrites_in(result: Path) -> list[str]:
    records = [each.value for each in onnx.load(result).metadata_props if each.key == "octile.rewrites"]
    return list(json.loads(records[0])["made"]) if records else []


def _gains(bench: Bench, case: str, runtime: str, data: Path) -> Iterator[Row]:
    """Refinements are left out, since they would lift other layers in each form."""
    flags = ("--target", runtime, "--effort", "quick", "--no-verify")
    row = {"model": case, "runtime": runtime}
    spent, output = bench.quantize("rewrites", Tool(f"octile {runtime}", flags), case, data)
    if spent.failure:
        yield row | {"tool": "octile"} | asdict(spent)
        return
    with_all = bench.scratch / "with-all/quantized.onnx"
    shutil.copytree(output.parent, with_all.parent, dirs_exist_ok=True)
    made = _rewrites_in(with_all)
    others = {name: [each for each in made if each != name] for name in made} | ({"all": []} if made[1:] else {})
    for name, kept in others.items():
        tool = Tool(f"octile {name} {runtime}", (*flags, "--rewrites", ",".join(kept) or "none"))
        if not bench.wants(tool.name):
            continue
        spent, without = bench.quantize("rewrites", tool, case, data)
        label = f"rewrites {case} {tool.name}"
        verdict = {} if spent.failure else bench.judge(label, runtime, case, with_all, data, reference=without)
        failure = spent.failure or verdict.get("failure")
        yield row | {"tool": "octile", "rewrite": name, "gain": verdict.get("speedup"), "failure": failure}


def rewrites(bench: Bench) -> Iterator[Row]:
    for case in bench.cases(*_USUAL_CASES):
        count = bench.count(case, _SAMPLES_FOR_TIMING)
        data = bench.folder(bench.pool(case, count), count)
        for runtime in _RUNTIMES:
            yield from _gains(bench, case, runtime, data)
