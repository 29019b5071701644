"""The time and peak memory of a whole process, which is stopped if it passes a limit."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

# A child's peak starts at its parent's size, so a tiny process in between starts it and reads the kernel's count.
_STOPWATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - start, peak, os.waitstatus_to_exitcode(status), file=file)
"""
_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Limits:
    seconds: float
    megabytes: float


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float
    failure: str | None = None


def _megabytes(processes: list[psutil.Process]) -> float:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 1e6


def _watch(stopwatch: subprocess.Popen[bytes], limits: Limits) -> Cost:
    """The peak here is that of all the command's processes together."""
    root, start, peak = psutil.Process(stopwatch.pid), time.perf_counter(), 0.0
    try:
        while stopwatch.poll() is None:
            peak = max(peak, _megabytes(root.children(recursive=True)))
            seconds = time.perf_counter() - start
            if peak > limits.megabytes:
                return Cost(seconds, peak, f"stopped at {limits.megabytes / 1000:.3g} GB")
            if seconds > limits.seconds:
                return Cost(seconds, peak, f"stopped after {limits.seconds:g} s")
            time.sleep(_POLL_SECONDS)
        return Cost(time.perf_counter() - start, peak)
    finally:
        if stopwatch.poll() is None:
            for process in [*root.children(recursive=True), root]:
                with contextlib.suppress(psutil.Error):
                    process.kill()


def printed(log: Path) -> Path:
    return log.with_suffix(".out")


def measure(command: Sequence[str | Path], limits: Limits, log: Path) -> Cost:
    """The command runs in an empty folder, and its messages go to `log`, with its standard output beside that."""
    with tempfile.TemporaryDirectory() as folder, log.open("wb") as errors, printed(log).open("wb") as output:
        record = Path(folder, "cost")
        words = [sys.executable, "-I", "-S", "-c", _STOPWATCH, record, *command]
        with subprocess.Popen(words, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=errors) as stopwatch:
            watched = _watch(stopwatch, limits)
        if watched.failure:
            return watched
        if not record.exists():
            return Cost(watched.seconds, watched.peak_mb, "did not start")
        seconds, peak, code = record.read_text().split()
    return Cost(float(seconds), max(int(peak) / 1e6, watched.peak_mb), None if code == "0" else f"fails ({code})")
