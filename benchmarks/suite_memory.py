"""Whether --max-memory holds, at the least value that octile accepts."""

import itertools
import re
from collections.abc import Iterator, Sequence

from bench import Bench, Made, Row, Tool
from measure import printed

_TARGETS = ("onnxruntime", "openvino")
_SAMPLES = 16
_TOO_LITTLE = "fails (3)"


def _at_least_limit(bench: Bench, tool: Tool, case: str) -> tuple[int, Made]:
    """Starts too low, and takes the figure that each refusal names."""
    megabytes = 50
    while True:
        limited = Tool(tool.name, (*(tool.flags or ()), "--max-memory", f"{megabytes}MB"))
        made = bench.run(limited, case, bench.count(case, _SAMPLES))
        if made.cost.failure != _TOO_LITTLE or megabytes > bench.limits.megabytes:
            return megabytes, made
        needed = re.search(r"needs about ([\d.]+) ([MG])B", printed(made.log).read_text(encoding="utf-8"))
        named = round(float(needed[1]) * (1000 if needed[2] == "G" else 1)) if needed else 0
        megabytes = named if named > megabytes else round(1.1 * megabytes)


def _in_modes(bench: Bench, case: str, modes: Sequence[str]) -> Iterator[Row]:
    for target, mode in itertools.product(_TARGETS, modes):
        if (target, mode) == ("openvino", "dynamic"):  # OpenVINO has no such mode
            continue
        for tool in bench.wanted(Tool(f"octile {mode} {target}", ("--mode", mode, "--target", target))):
            limit, made = _at_least_limit(bench, tool, case)
            failure = made.cost.failure or ("goes over its limit" if made.cost.peak_mb > limit else None)
            yield made.row() | {"runtime": target, "limit_mb": limit, "failure": failure}


def memory(bench: Bench, case: str) -> Iterator[Row]:
    return _in_modes(bench, case, ["auto"])


def memory_modes(bench: Bench, case: str) -> Iterator[Row]:
    return _in_modes(bench, case, ["static", "dynamic", "weights8", "weights4"])
