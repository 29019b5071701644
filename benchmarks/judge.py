"""Compares quantized models with their float one, whichever tool made them: judge.py RUNTIME FLOAT SAMPLES RESULT...

It prints a JSON list, with a verdict for each result. It shares no code with octile's own check.
"""

import argparse
import json
import math
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from peers import Samples

Feed = dict[str, Any]
Runner = Callable[[Feed], list[Any]]

_UNCHANGED_DB = 100.0
_TIMING_SECONDS = 0.7  # for each model
_LEAST_ROUNDS = 7


def _on_onnxruntime(path: str) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda feed: list(session.run(None, feed))


def _on_openvino(path: str) -> Runner:
    import openvino

    model = openvino.compile_model(path, "CPU", {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"})
    return lambda feed: list(model(feed).to_tuple())


LOADERS = {"onnxruntime": _on_onnxruntime, "openvino": _on_openvino}


def worst_sqnr(answers: Sequence[list[Any]], quantized: Runner, samples: Samples) -> float:
    """An output with another shape, or with NaN, counts as all zeros."""
    sums: dict[int, Any] = {}
    for feed, outputs in zip(samples, answers, strict=True):
        for index, (expected, actual) in enumerate(zip(outputs, quantized(feed), strict=True)):
            if expected.dtype.kind != "f":
                continue
            finite = np.isfinite(expected)
            usable = actual.shape == expected.shape and np.isfinite(actual[finite]).all()
            signal = expected[finite].astype(np.float64)
            noise = signal - actual[finite] if usable else signal
            # Not by BLAS, whose idle threads would spin through the timing.
            sums[index] = sums.get(index, 0) + np.array([np.square(signal).sum(), np.square(noise).sum()])
    ratios = [10 * math.log10(signal / noise) for signal, noise in sums.values() if signal > 0 and noise > 0]
    return min([*ratios, _UNCHANGED_DB])


def _seconds(run: Runner, feed: Feed) -> float:
    start = time.perf_counter()
    run(feed)
    return time.perf_counter() - start


def speedups(reference: Runner, results: Sequence[Runner], feed: Feed) -> list[float]:
    """The median ratio over rounds in which each runs once, so that a busy moment hits them all."""
    runners = [reference, *results]
    rounds: list[list[float]] = []
    end = time.perf_counter() + _TIMING_SECONDS * len(runners)
    while len(rounds) < _LEAST_ROUNDS or time.perf_counter() < end:
        rounds.append([_seconds(run, feed) for run in runners])
    return [statistics.median(times[0] / times[index] for times in rounds) for index in range(1, len(runners))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=LOADERS)
    parser.add_argument("model")
    parser.add_argument("samples")
    parser.add_argument("results", nargs="+")
    parser.add_argument("--untimed", action="store_true")
    arguments = parser.parse_args()
    load, samples = LOADERS[arguments.runtime], Samples(Path(arguments.samples))
    reference = load(arguments.model)
    answers = [reference(feed) for feed in samples]
    verdicts: list[dict[str, Any]] = []
    running: dict[int, Runner] = {}
    for index, path in enumerate(arguments.results):
        try:
            result = load(path)
            verdicts.append({"sqnr_db": worst_sqnr(answers, result, samples)})
            running[index] = result
        except Exception as error:  # each runtime has its own kinds
            print(f"{path}: {error}", file=sys.stderr)
            verdicts.append({"failure": "does not run"})
    if not arguments.untimed:
        for index, ratio in zip(running, speedups(reference, [*running.values()], next(iter(samples))), strict=True):
            verdicts[index]["speedup"] = ratio
    print(json.dumps(verdicts))


if __name__ == "__main__":
    main()
