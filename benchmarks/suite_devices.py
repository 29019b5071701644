"""What the vendors' compilers make of octile's results. A compiler that is not installed leaves its columns empty."""

import json
import os
import subprocess
from collections.abc import Iterator

from bench import Bench, Row
from cases import CASES


def _tools() -> dict[str, list[str]]:
    rockchip = os.environ.get("BENCHMARK_RKNN_PYTHON")
    return {
        "octile qnn": ["--target", "qnn"],
        "octile qnn, 20% lifted": ["--target", "qnn", "--max-lifted", "20%"],
        "octile qnn, int4": ["--target", "qnn", "--weights", "int4"],
        "octile rknn": ["--target", "rknn", *(["--compiler-python", rockchip] if rockchip else [])],
    }


def _figures(report: Row) -> Row:
    lifted = sum(each["share"] for each in report["widths"] if each["width"] in ("int16", "float"))
    row = {"sqnr_db": report["sqnr_db"], "lifted": lifted, "size": report["bytes"] / report["float_bytes"]}
    if compiled := report["compilation"]:
        row |= {key: compiled[key] for key in ("expected_db", "simulated_db")}
        row |= {"on_cpu": len(compiled["on_cpu"]), "failure": compiled["refusal"] or None}
    return row


def devices(bench: Bench) -> Iterator[Row]:
    for case in bench.cases("resnet18", "resnet50", "mobilenetv3", "vit_base", "minilm"):
        count = bench.count(case, CASES[case].quality_samples if case in CASES else None)
        seen, _ = bench.split(case, count)
        command = [bench.octile, "quantize", bench.model(case), "--data", bench.folder(seen, len(seen)), "--json"]
        for name, flags in _tools().items():
            if not bench.wants(name):
                continue
            with bench.log(f"devices {case} {name}").open("w") as log:
                run = subprocess.run(
                    [*command, *flags, "-o", bench.scratch / "result.onnx"], stdout=subprocess.PIPE, stderr=log
                )
            row = {"model": case, "samples": len(seen), "tool": name, "failure": None}
            yield row | (_figures(json.loads(run.stdout)) if run.returncode == 0 else {"failure": "fails"})
