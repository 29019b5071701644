"""Whether --max-memory holds, at the least value that octile accepts."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from bench import Bench, Row, Tool
from measure import Cost

_MODES = ("auto", "static", "dynamic", "weights8", "weights4")
_TARGETS = ("onnxruntime", "openvino")
_SAMPLES = 16
_TOO_LITTLE = "fails (3)"


def _at_least_limit(bench: Bench, tool: Tool, case: str, data: Path) -> tuple[int, Cost]:
    """Starts too low, and takes the figure that each refusal names."""
    megabytes = 50
    while True:
        limited = Tool(tool.name, (*(tool.flags or ()), "--max-memory", f"{megabytes}MB"))
        spent, _ = bench.quantize("memory", limited, case, data)
        if spent.failure != _TOO_LITTLE or megabytes > bench.limits.megabytes:
            return megabytes, spent
        needed = re.search(r"needs about ([\d.]+) ([MG])B", bench.log(f"memory {case} {tool.name}").read_text())
        named = round(float(needed[1]) * (1000 if needed[2] == "G" else 1)) if needed else 0
        megabytes = named if named > megabytes else round(1.1 * megabytes)


def memory(bench: Bench) -> Iterator[Row]:
    for case in bench.cases("resnet18", "resnet50", "minilm", "distilbert_sst2"):
        count = bench.count(case, _SAMPLES)
        data = bench.folder(bench.pool(case, count), count)
        for target, mode in itertools.product(_TARGETS, _MODES):
            tool = Tool(f"octile {mode} {target}", ("--mode", mode, "--target", target))
            if (target, mode) == ("openvino", "dynamic") or not bench.wants(tool.name):  # OpenVINO has no such mode
                continue
            limit, spent = _at_least_limit(bench, tool, case, data)
            over = "over the limit" if spent.peak_mb > limit else None
            row = {"model": case, "tool": tool.name, "limit_mb": limit, "share_of_limit": spent.peak_mb / limit}
            yield {**row, **asdict(spent), "failure": spent.failure or over}
