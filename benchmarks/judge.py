"""Compares a quantized model with its float one, whichever tool made it: judge.py RUNTIME FLOAT QUANTIZED SAMPLES JSON.

It shares no code with octile's own check.
"""

import json
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from peers import Samples

Feed = dict[str, Any]
Runner = Callable[[Feed], list[Any]]

_UNCHANGED_DB = 100.0
_TIMING_SECONDS = 2.0
_LEAST_VOCABULARY = 8192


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


def worst_sqnr(reference: Runner, quantized: Runner, samples: Samples) -> float:
    """An output with another shape, or with NaN, counts as all zeros."""
    sums: dict[int, Any] = {}
    for feed in samples:
        for index, (expected, actual) in enumerate(zip(reference(feed), quantized(feed), strict=True)):
            if expected.dtype.kind != "f":
                continue
            finite = np.isfinite(expected)
            usable = actual.shape == expected.shape and np.isfinite(actual[finite]).all()
            signal = expected[finite].astype(np.float64)
            noise = signal - actual[finite] if usable else signal
            sums[index] = sums.get(index, 0) + np.array([signal @ signal, noise @ noise])
    ratios = [10 * math.log10(signal / noise) for signal, noise in sums.values() if signal > 0 and noise > 0]
    return min([*ratios, _UNCHANGED_DB])


def _surprise(feed: Feed, scores: Any) -> float | None:
    """A language model's mean loss on each next token. None for any other model."""
    tokens = next(iter(feed.values()))
    if tokens.dtype.kind != "i" or tokens.ndim != 2 or scores.shape[:-1] != tokens.shape:
        return None
    if scores.shape[-1] < _LEAST_VOCABULARY:
        return None
    scores = scores[:, :-1] - scores[:, :-1].max(axis=2, keepdims=True)
    chosen = np.take_along_axis(scores, tokens[:, 1:, None], axis=2)[..., 0]
    return float(np.mean(np.log(np.exp(scores).sum(axis=2)) - chosen))


def _noting_surprises(model: Runner, surprises: list[float]) -> Runner:
    def run(feed: Feed) -> list[Any]:
        outputs = model(feed)
        if (surprise := _surprise(feed, outputs[0])) is not None:
            surprises.append(surprise)
        return outputs

    return run


def speedup(reference: Runner, quantized: Runner, feed: Feed) -> float:
    """The best time of each, taken in turns so that a busy moment hits both."""
    best, rounds, end = [math.inf, math.inf], 0, time.perf_counter() + _TIMING_SECONDS
    while rounds < 3 or time.perf_counter() < end:
        for index, run in enumerate((reference, quantized)):
            start = time.perf_counter()
            run(feed)
            best[index] = min(best[index], time.perf_counter() - start)
        rounds += 1
    return best[0] / best[1]


def main(runtime: str, float_path: str, quantized_path: str, folder: str, output: str) -> None:
    load = LOADERS[runtime]
    reference, quantized, samples = load(float_path), load(quantized_path), Samples(Path(folder))
    before: list[float] = []
    after: list[float] = []
    verdict = {
        "sqnr_db": worst_sqnr(_noting_surprises(reference, before), _noting_surprises(quantized, after), samples),
        "speedup": speedup(reference, quantized, next(iter(samples))),
    }
    if before:
        verdict |= {"float_perplexity": math.exp(np.mean(before)), "perplexity": math.exp(np.mean(after))}
    Path(output).write_text(json.dumps(verdict))


if __name__ == "__main__":
    main(*sys.argv[1:])
