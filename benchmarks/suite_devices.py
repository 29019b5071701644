"""What the vendors' compilers and simulators make of octile's results."""

import importlib.util
import os
from collections.abc import Iterator

from bench import Bench, Row, Tool, Unmeasured

_ROCKCHIP = "BENCHMARK_RKNN_PYTHON"


def _compiled(bench: Bench, case: str, target: str, *flags: str) -> Iterator[Row]:
    for tool in bench.wanted(Tool(f"octile {target}", ("--target", target, *flags))):
        made = bench.run(tool, case, bench.count(case))
        row = made.row() | {"runtime": target}
        if not made.cost.failure:
            report = made.report()
            if not (compiled := report["compilation"]):
                raise Unmeasured(f"the compiler for {target} did not run; see {made.log}")
            row["lifted"] = sum(each["share"] for each in report["widths"] if each["width"] in ("int16", "float"))
            row |= {key: compiled[key] for key in ("expected_db", "simulated_db")}
            row |= {"on_cpu": len(compiled["on_cpu"]), "failure": "is refused" if compiled["refusal"] else None}
        yield row


def qnn(bench: Bench, case: str) -> Iterator[Row]:
    return _compiled(bench, case, "qnn")


def rknn(bench: Bench, case: str) -> Iterator[Row]:
    return _compiled(bench, case, "rknn", "--compiler-python", os.path.abspath(os.environ[_ROCKCHIP]))


def qnn_lack() -> str | None:
    return None if importlib.util.find_spec("onnxruntime_qnn") else "the package onnxruntime-qnn"


def rknn_lack() -> str | None:
    return None if os.path.isfile(os.environ.get(_ROCKCHIP, "")) else f"Rockchip's interpreter in {_ROCKCHIP}"
