"""Makes calibration samples for a text model from plain text and a tokenizer."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octile._arguments import Model, model_argument
from octile._core import text as native
from octile._errors import InputError

__all__ = ["text_samples"]

_USUAL_LENGTH = 256


def _load_tokenizer(source: str | os.PathLike[str]) -> Any:
    try:
        loader = importlib.import_module("tokenizers").Tokenizer
    except ImportError as error:
        raise InputError("loading a tokenizer by its name or path needs 'pip install tokenizers'") from error
    path = Path(source, "tokenizer.json") if Path(source).is_dir() else Path(source)
    is_name = (
        isinstance(source, str) and not os.path.exists(source) and path.suffix != ".json" and not path.is_absolute()
    )
    try:
        tokenizer = loader.from_pretrained(source) if is_name else loader.from_file(os.fspath(path))
    except Exception as error:  # the library raises plain Exception
        raise InputError(f"cannot load the tokenizer {os.fspath(source)!r}: {error}") from error
    tokenizer.no_truncation()
    return tokenizer


def _encode(tokenizer: Any, text: object) -> list[int]:
    if not isinstance(text, str):
        raise InputError(f"each text must be a str, not {type(text).__name__}")
    if re.fullmatch(r"\S+\.(txt|md|jsonl?|csv|tsv)", text) or (re.search(r"[./\\]\w", text) and os.path.isfile(text)):
        raise InputError(f"{text!r} is a path where a text is expected; give one file as a pathlib.Path, or its text")
    if not text.strip():
        return []
    encoded = tokenizer.encode(text)
    if not hasattr(encoded, "ids"):
        return list(encoded)
    pieces = [encoded, *encoded.overflowing]
    return [token for piece in pieces for token, real in zip(piece.ids, piece.attention_mask, strict=True) if real]


def _documents(texts: str | os.PathLike[str] | Iterable[str]) -> Iterable[object]:
    if isinstance(texts, str):
        return [texts]
    if not isinstance(texts, os.PathLike):
        return texts
    try:
        return [Path(texts).read_text(encoding="utf-8-sig")]
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {os.fspath(texts)!r} as UTF-8 text: {error}") from error


def _windows(documents: Iterable[object], tokenizer: Any, length: int) -> Iterator[list[int]]:
    for document in documents:
        ids = _encode(tokenizer, document)
        # A long text's last few tokens would make a sample with hardly any context.
        for start in range(0, max(len(ids) - length // 2, min(len(ids), 1)), length):
            yield ids[start : start + length]


def _spread(windows: Iterator[list[int]], count: int) -> list[list[int]]:
    """At most `count`, evenly from all, without holding more than twice as many."""
    kept: list[list[int]] = []
    step = 1
    for index, window in enumerate(windows):
        if index % step == 0:
            kept.append(window)
        if len(kept) > 2 * count:
            kept, step = kept[::2], 2 * step
    return kept if len(kept) <= count else [kept[index * len(kept) // count] for index in range(count)]


def text_samples(
    model: Model,
    texts: str | os.PathLike[str] | Iterable[str],
    tokenizer: Any,
    *,
    length: int | None = None,
    count: int = 64,
    inputs: Mapping[str, Any] | None = None,
) -> list[dict[str, NDArray[Any]]]:
    """Cuts text into samples for `quantize`, with the masks, position ids and empty caches that the model takes.

    Args:
        model: As for `quantize`.
        texts: A string of text, a `pathlib.Path` of a UTF-8 file, or an iterable of strings. A sample never spans two.
        tokenizer: From `tokenizers` or `transformers`, the path of a tokenizer.json or of its folder, or a model's name
            on the Hugging Face Hub.
        length: The most tokens in a sample: 256, unless the model's shape fixes it.
        count: The most samples. They are spread evenly over all the text.
        inputs: Arrays for any other inputs, by name, which are the same in every sample.
    """
    given = {name: np.asarray(value) for name, value in (inputs or {}).items()}
    feeder = native.feeder_for(model_argument(model), list(given))
    fixed = feeder.fixed_length()
    if count < 1 or (length is not None and length < 1):
        raise InputError("`count` and `length` must be at least 1")
    if fixed and length not in (None, fixed):
        raise InputError(f"{feeder.name()!r} takes exactly {fixed} tokens, not {length}; leave `length` out")
    if isinstance(tokenizer, str | os.PathLike):
        tokenizer = _load_tokenizer(tokenizer)
    elif not hasattr(tokenizer, "encode"):
        raise InputError(f"the tokenizer must have an encode method, which a {type(tokenizer).__name__} lacks")

    samples = []
    for window in _spread(_windows(_documents(texts), tokenizer, fixed or length or _USUAL_LENGTH), count):
        feed = feeder.feed([int(token) for token in window])
        samples.append(
            {name: np.frombuffer(data, kind).reshape(shape).copy() for name, kind, shape, data in feed} | given
        )
    if not samples:
        raise InputError("the text gave no tokens")
    return samples
