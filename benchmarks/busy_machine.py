"""Checks that the reported speed survives a busy machine: it must stay within 15% of the quiet figure, or be flagged.

    python benchmarks/busy_machine.py MODEL --data samples/ [other options of octile quantize]

Start it on a quiet machine. It exits with 1 if a busy run is neither.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

TOLERANCE = 0.15


@dataclass(frozen=True)
class Speed:
    speedup: float
    flagged: bool


def measure(words: list[str], runs: int) -> list[Speed]:
    speeds = []
    with tempfile.TemporaryDirectory() as folder:
        command = [os.environ.get("OCTILE", "octile"), "quantize", *words, "--json", "-o", str(Path(folder, "q.onnx"))]
        for _ in range(runs):
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                sys.exit(done.stderr)
            report = json.loads(done.stdout)
            if report["speedup"] is None:
                sys.exit("the result was not timed; choose a target that runs here")
            speeds.append(Speed(report["speedup"], report["timing_is_noisy"]))
    return speeds


def show(label: str, speeds: list[Speed]) -> None:
    print(f"{label:<6}", *(f"{each.speedup:.2f}{'*' if each.flagged else ' '}" for each in speeds), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--runs", type=int, default=10, help="on the quiet machine, and again on the busy one")
    parser.add_argument("--spinners", type=int, default=4, help="processes that keep the machine busy")
    arguments, words = parser.parse_known_args()

    quiet = measure(words, arguments.runs)
    show("quiet", quiet)
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(arguments.spinners)]
    try:
        busy = measure(words, arguments.runs)
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
    show("busy", busy)

    truth = statistics.median(each.speedup for each in quiet)
    near = [abs(each.speedup / truth - 1) <= TOLERANCE for each in busy]
    passed = sum(close or each.flagged for close, each in zip(near, busy, strict=True))
    print(f"* is flagged as noisy: {sum(each.flagged for each in quiet)} of {len(quiet)} quiet runs were")
    print(f"Of {len(busy)} busy runs, {sum(near)} are within 15% of {truth:.2f}, and {passed} are so or are flagged")
    return int(passed < len(busy))


if __name__ == "__main__":
    sys.exit(main())
