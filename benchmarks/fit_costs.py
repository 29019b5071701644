"""Times single operators on this processor, and writes a target file with their costs for `--target`."""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cost_probes
import numpy as np
import onnx
from cost_probes import Probe
from judge import LOADERS
from numpy.typing import NDArray
from scipy.optimize import nnls

_SHORT, _LONG = 2, 10
_LEAST_NANOSECONDS = 100.0  # noise can make the longer chain seem the quicker

Times = NDArray[np.float64]


@dataclass(frozen=True)
class Timer:
    runtime: str
    octile: str
    folder: Path
    seconds: float

    def _file(self, probe: Probe, length: int, integer: bool) -> str:
        path = self.folder / f"{length}.onnx"
        onnx.save(probe.model(length), path)
        if not integer:
            return str(path)
        result = path.with_suffix(".int8.onnx")
        command: list[str | Path] = [self.octile, "quantize", path, "--data", self.folder / "sample.npz", "-o", result]
        flags = f"--target {self.runtime} --mode static --effort quick --quantize-all --rewrites none --no-verify"
        subprocess.run([*command, *flags.split()], check=True, capture_output=True)
        return str(result)

    def _nanoseconds(self, probe: Probe, integer: bool) -> float:
        feed = {"x": np.random.default_rng(0).normal(size=probe.shape).astype(np.float32)}
        np.savez(self.folder / "sample.npz", x=feed["x"])
        runs = [LOADERS[self.runtime](self._file(probe, length, integer)) for length in (_SHORT, _LONG)]
        best, end = [math.inf, math.inf], time.perf_counter() + self.seconds
        while time.perf_counter() < end or math.inf in best:
            for index, run in enumerate(runs):
                start = time.perf_counter_ns()
                run(feed)
                best[index] = min(best[index], time.perf_counter_ns() - start)
        return (best[1] - best[0]) / (_LONG - _SHORT)

    def times(self, probes: Sequence[Probe], integer: bool = False) -> Times:
        """For one more operator in each probe."""
        return np.array([self._nanoseconds(probe, integer) for probe in probes])


def fit(probes: Sequence[Probe], times: Times) -> list[float]:
    """The costs, none negative, with the least squared relative error."""
    terms = np.array([probe.terms() for probe in probes]) / np.maximum(times, _LEAST_NANOSECONDS)[:, None]
    return [float(f"{cost:.2g}") for cost in nnls(terms, np.ones(len(probes)))[0]]


def measure_costs(timer: Timer, only: Sequence[str]) -> dict[str, dict[str, list[float]]]:
    operators = cost_probes.LAYERS | (cost_probes.ELEMENTWISE if timer.runtime == "onnxruntime" else {})
    costs = {}
    for key, probes in operators.items():
        if not only or key in only:
            print(key, file=sys.stderr)
            costs[key] = {kind: fit(probes, timer.times(probes, kind == "integer")) for kind in ("float", "integer")}
    if not only:
        both_ways = timer.times(cost_probes.ROUND_TRIPS) - timer.times(cost_probes.WITHOUT_ROUND_TRIPS)
        costs["quantize dequantize"] = {"integer": fit(cost_probes.ROUND_TRIPS, both_ways / 2)}
        costs["relayout"] = {"integer": fit(cost_probes.TRANSPOSES, timer.times(cost_probes.TRANSPOSES))}
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=LOADERS)
    parser.add_argument("output", type=Path, help="the target file to write")
    parser.add_argument("--seconds", type=float, default=0.15, help="to time each probe for; 0.15 by default")
    parser.add_argument("--only", nargs="+", default=[], choices=cost_probes.LAYERS, help="refit only these costs")
    arguments = parser.parse_args()
    octile = shutil.which(os.environ.get("OCTILE", "octile"))
    if octile is None:
        parser.error("the octile command was not found; install the package or set OCTILE")
    if not arguments.output.parent.is_dir():
        parser.error(f"there is no folder {arguments.output.parent}; make it first")
    with tempfile.TemporaryDirectory() as folder:
        costs = measure_costs(Timer(arguments.runtime, octile, Path(folder), arguments.seconds), arguments.only)
    target = {"name": f"{arguments.runtime}-fitted", "based_on": arguments.runtime, "costs": costs}
    arguments.output.write_text(json.dumps(target, indent=1) + "\n")


if __name__ == "__main__":
    main()
