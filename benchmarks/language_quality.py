"""How close results for language models are to their float models, on text that they were not calibrated on.

usage: language_quality.py decoder  FOLDER TEXT  RESULT...   KL divergence, and the time for one new token
       language_quality.py embedder FOLDER TEXT  RESULT...   cosine of the mean-pooled embeddings of long passages
       language_quality.py reranker FOLDER PAIRS RESULT...   error of the scores; PAIRS is CSV with no header

FOLDER holds the float model.onnx and its tokenizer.json. Each RESULT is an ONNX file. ONNX Runtime's own result is
measured beside them: MatMulNBits in 4 bits for a decoder, and quantize_dynamic for the others.
"""

import csv
import logging
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from scipy.special import log_softmax
from tokenizers import Tokenizer

_TOKENS, _ROWS, _STRIDE, _TIMED_STEPS = 256, 48, 2048, 40

Row = dict[str, list[int]]


def _feed(session: onnxruntime.InferenceSession, row: Row, head_size: int = 64, past: int = 0) -> dict[str, NDArray]:
    length = len(row["input_ids"])
    usual = {"attention_mask": [1] * (past + length), "position_ids": list(range(past, past + length))}
    feed = {}
    for each in session.get_inputs():
        if each.name.startswith("past"):
            size = each.shape[3] if isinstance(each.shape[3], int) else head_size
            feed[each.name] = np.zeros((1, each.shape[1], past, size), "float16" if "16" in each.type else "float32")
        else:
            feed[each.name] = np.array([(usual | row)[each.name]])
    return feed


def _answers(session: onnxruntime.InferenceSession, rows: list[Row]) -> Iterator[NDArray]:
    for row in rows:
        yield session.run([session.get_outputs()[0].name], _feed(session, row))[0][0].astype(np.float32)


def _rows(kind: str, tokenizer: Tokenizer, text: Path) -> list[Row]:
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if kind == "reranker":
        with text.open(encoding="utf-8", newline="") as file:
            encoded = tokenizer.encode_batch([(row[0], row[1]) for row in csv.reader(file)])
    elif kind == "embedder":
        tokenizer.enable_truncation(_TOKENS)
        passages = [line for line in text.read_text("utf-8").splitlines() if len(line.split()) > _TOKENS / 2]
        encoded = tokenizer.encode_batch(passages[: 4 * _ROWS])
    else:
        ids = tokenizer.encode(text.read_text("utf-8")).ids
        return [{"input_ids": ids[start : start + _TOKENS]} for start in range(0, len(ids) - _TOKENS, _STRIDE)][:_ROWS]
    return [{"input_ids": each.ids, "token_type_ids": each.type_ids} for each in encoded]


def _gap(kind: str, expected: NDArray, measured: NDArray) -> float:
    if kind == "reranker":
        return float(np.abs(expected - measured).mean())
    if kind == "embedder":
        one, other = expected.mean(0), measured.mean(0)
        return float(one @ other / np.linalg.norm(one) / np.linalg.norm(other))
    one, other = (log_softmax(logits[_TOKENS // 2 :], 1) for logits in (expected, measured))
    return float((np.exp(one) * (one - other)).sum(1).mean())


def _step_ms(sessions: list[onnxruntime.InferenceSession]) -> list[float]:
    """The best of some runs in turns, with half a row in the cache."""
    feeds = [_feed(session, {"input_ids": [100]}, past=_TOKENS // 2) for session in sessions]
    best = [np.inf] * len(sessions)
    for _ in range(_TIMED_STEPS):
        for index, (session, feed) in enumerate(zip(sessions, feeds, strict=True)):
            start = time.perf_counter()
            session.run(None, feed)
            best[index] = min(best[index], 1000 * (time.perf_counter() - start))
    return best


def _peer(kind: str, model: Path, output: Path) -> None:
    logging.disable(logging.WARNING)
    if kind != "decoder":
        return quantize_dynamic(model, output, extra_options={"DefaultTensorType": 1})
    quantizer = MatMulNBitsQuantizer(str(model), block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    quantizer.model.save_model_to_file(str(output))


def main(kind: str, folder: str, text: str, *results: str) -> None:
    model = Path(folder, "model.onnx")
    rows = _rows(kind, Tokenizer.from_file(str(Path(folder, "tokenizer.json"))), Path(text))
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 3
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    with tempfile.TemporaryDirectory() as scratch:
        _peer(kind, model, peer := Path(scratch, "onnxruntime.onnx"))
        paths = [*map(Path, results), peer]
        floats, *sessions = (onnxruntime.InferenceSession(path, settings) for path in (model, *paths))
        sizes = [path.stat().st_size / 1e6 for path in paths]
    answers = zip(*(_answers(session, rows) for session in (floats, *sessions)), strict=True)
    gaps = np.array([[_gap(kind, expected, each) for each in measured] for expected, *measured in answers])
    steps = [f", {ms:.1f} ms for a token" for ms in _step_ms(sessions)] if kind == "decoder" else [""] * len(paths)
    figure = {"decoder": "KL", "embedder": "cosine", "reranker": "score error"}[kind]
    for name, size, own, step in zip([*results, "ONNX Runtime"], sizes, gaps.T, steps, strict=True):
        print(f"{name}: {size:.1f} MB, {figure} {own.mean():.4f} ± {own.std() / len(own) ** 0.5:.4f}{step}")


if __name__ == "__main__":
    if len(sys.argv) < 5 or sys.argv[1] not in ("decoder", "embedder", "reranker"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
