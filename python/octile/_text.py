"""Makes calibration samples for a text model from plain text and a tokenizer."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octile._arguments import Model, model_argument
from octile._core import text as native
from octile._errors import InputError

__all__ = ["text_samples"]

_USUAL_LENGTH = 256


@dataclass(frozen=True)
class _Input:
    name: str
    dtype: str
    shape: list[int | str] | None

    def mentions(self, *words: str) -> bool:
        return any(word in self.name.lower() for word in words)

    @property
    def is_past(self) -> bool:
        return self.mentions("past", "cache") and self.dtype.startswith("float")

    @property
    def is_tokens(self) -> bool:
        return "int" in self.dtype and not self.mentions("position", "type", "segment", "mask", "len", "cache", "past")

    def filled(self, values: Any, open_sizes: list[int]) -> NDArray[Any]:
        """`values`, broadcast to the declared shape. `open_sizes` stand in for the last dimensions that are open."""
        declared = self.shape if self.shape is not None else ["" for _ in open_sizes]
        guesses = ([1] * len(declared) + open_sizes)[len(open_sizes) :]
        shape = [size if isinstance(size, int) else guess for size, guess in zip(declared, guesses, strict=True)]
        try:
            return np.broadcast_to(values, shape).astype(self.dtype)
        except ValueError as error:
            raise InputError(
                f"the input {self.name!r} of shape {declared} does not fit {open_sizes[-1]} tokens; give it in `inputs`"
            ) from error


def _empty_past(past: _Input, batch: int) -> NDArray[Any]:
    """Of no tokens. A cache of fixed size is all zeros."""
    open_axes = [
        axis for axis, size in enumerate(past.shape or []) if isinstance(size, str) and axis and "batch" not in size
    ]
    if past.shape is None or len(open_axes) > 1:
        raise InputError(f"the shape of {past.name!r} does not say its heads and their size; give it in `inputs`")
    shape = [
        size if isinstance(size, int) else 0 if axis in open_axes else batch for axis, size in enumerate(past.shape)
    ]
    return np.zeros(shape, past.dtype)


def _mask(mask: _Input, real: NDArray[np.bool_], batch: int) -> NDArray[Any]:
    length = len(real)
    if mask.shape is None or len(mask.shape) <= 2:
        return mask.filled(real, [batch, length])
    causal = np.tri(length, dtype=bool) & real
    added = np.where(causal, 0, np.finfo(mask.dtype).min) if mask.dtype.startswith("float") else causal
    return mask.filled(added, [batch] + [1] * (len(mask.shape) - 3) + [length, length])


def _value_of(each: _Input, tokens: _Input, ids: NDArray[np.int64], real: NDArray[np.bool_]) -> NDArray[Any]:
    rows = tokens.filled(ids, [1, len(ids)])
    batch = len(rows) if rows.ndim > 1 else 1
    if each is tokens:
        return rows
    if each.is_past:
        return _empty_past(each, batch)
    if each.mentions("position"):
        return each.filled(np.arange(len(ids)), [batch, len(ids)])
    if each.mentions("mask"):
        return _mask(each, real, batch)
    if each.mentions("type", "segment"):
        return each.filled(0, [batch, len(ids)])
    if each.mentions("use_cache", "past"):
        return each.filled(0, [1])
    raise InputError(f"text does not say what the input {each.name!r} should hold; give it in `inputs`")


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
        return [Path(texts).read_text(encoding="utf-8")]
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
    declared = [_Input(*each) for each in native.declared_inputs(model_argument(model))]
    given = {name: np.asarray(value) for name, value in (inputs or {}).items()}
    if unknown := sorted(given.keys() - {each.name for each in declared}):
        raise InputError(f"`inputs` names {unknown[0]!r}, which the model does not take")
    fed = [each for each in declared if each.name not in given]
    candidates = [each for each in fed if each.is_tokens]
    if not candidates:
        raise InputError(f"the model takes no token ids, only {', '.join(each.name for each in fed) or '`inputs`'}")
    tokens = min(candidates, key=lambda each: each.name != "input_ids")
    fixed = tokens.shape[-1] if tokens.shape and isinstance(tokens.shape[-1], int) else None
    if count < 1 or (length is not None and length < 1):
        raise InputError("`count` and `length` must be at least 1")
    if fixed and length not in (None, fixed):
        raise InputError(f"{tokens.name!r} takes exactly {fixed} tokens, not {length}; leave `length` out")
    if isinstance(tokenizer, str | os.PathLike):
        tokenizer = _load_tokenizer(tokenizer)
    elif not hasattr(tokenizer, "encode"):
        raise InputError(f"the tokenizer must have an encode method, which a {type(tokenizer).__name__} lacks")

    samples = []
    for window in _spread(_windows(_documents(texts), tokenizer, fixed or length or _USUAL_LENGTH), count):
        # A fixed length is filled by repeating the text, which is real input even for a model that takes no mask.
        ids = np.resize(np.array(window, np.int64), fixed or len(window))
        real = np.arange(len(ids)) < len(window)
        samples.append({each.name: _value_of(each, tokens, ids, real) for each in fed} | given)
    if not samples:
        raise InputError("the text gave no tokens")
    return samples
