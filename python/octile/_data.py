"""Turns what users pass as data into a lazy stream of samples for the native module."""

from __future__ import annotations

import functools
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from octile._arguments import path_argument
from octile._core import library
from octile._errors import InputError
from octile._options import PathLike

Data: TypeAlias = PathLike | Iterable[Any]
NativeSample: TypeAlias = list[tuple[str, str, tuple[int, ...], NDArray[np.uint8]]]
NativeData: TypeAlias = str | tuple[Iterator[NativeSample], int | None] | None
# The names and ranks of the inputs to feed. A function, since it reads the model and most data does without it.
_Inputs: TypeAlias = Callable[[], list[tuple[str, int | None]]]


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") and getattr(value, "ndim", 1) > 0


def _to_array(value: Any, where: str) -> NDArray[Any]:
    if hasattr(value, "detach") and hasattr(value, "cpu"):  # NumPy refuses a tensor on a GPU or with a gradient
        value = value.detach().cpu()
    if isinstance(value, str | bytes | os.PathLike):
        raise InputError(f"{where} is text or a path, not an array; pass arrays, one path, or a list of paths")
    try:
        array: NDArray[Any] = np.asarray(value)
    except ValueError as error:
        if hasattr(value, "__array__"):
            raise
        raise InputError(f"{where} is not an array: {error}") from error
    if array.dtype.kind in "OUS":
        raise InputError(f"{where} must hold numbers, but is a {type(value).__name__} that does not")
    return array


def _holds_numbers(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_holds_numbers, value[:1]))
    return not (value is None or isinstance(value, str | bytes | os.PathLike | Mapping))


def _are_alike(one: object, other: object) -> bool:
    return _is_array(one) and all(getattr(one, name, 0) == getattr(other, name, 1) for name in ("shape", "dtype"))


def _by_name(sample: object, where: str, inputs: _Inputs) -> Mapping[Any, object]:
    """Loaders give labels after the inputs, or under keys of their own. The library drops those that are arrays."""
    if isinstance(sample, list | tuple) and [isinstance(item, Mapping) for item in sample[:2]] == [True, False]:
        sample = sample[0]
    if isinstance(sample, Mapping):
        return {key: value for key, value in sample.items() if _holds_numbers(value) or key in dict(inputs())}
    if not (isinstance(sample, tuple) or (isinstance(sample, list) and any(map(_is_array, sample)))):
        return {"": sample}
    names = [name for name, _ in inputs()]
    # What has the shape and type of an input may as well be another sample as a label.
    ambiguous = any(_are_alike(extra, given) for extra in sample[len(names) :] for given in sample[: len(names)])
    if len(sample) < len(names) or ambiguous or not (len(sample) == len(names) or _is_array(sample[0])):
        raise InputError(
            f"{where} has {len(sample)} items, but the model takes {len(names)} ({', '.join(names)}); "
            "give one array for each input, and leave out any labels that look like inputs"
        )
    return dict(zip(names, sample, strict=False))


def _native_sample(sample: Mapping[Any, object], where: str, copy: bool) -> NativeSample:
    result: NativeSample = []
    for name, value in sample.items():
        if not isinstance(name, str):
            raise InputError(f"{where} has the key {name!r}; its keys must be the names of the model's inputs")
        array = _to_array(value, f"{name!r} of {where}" if name else where)
        array = array.astype(array.dtype.newbyteorder("="), order="C", copy=copy or not array.flags.aligned)
        result.append((name, array.dtype.name, array.shape, array.reshape(-1).view(np.uint8)))
    return result


def _stream(samples: Iterable[object], inputs: _Inputs, copy: bool) -> Iterator[NativeSample]:
    for index, sample in enumerate(samples):
        where = f"sample {index}"
        yield _native_sample(_by_name(sample, where, inputs), where, copy)


def _unstack(stacks: Mapping[Any, object], inputs: _Inputs) -> tuple[Iterator[dict[Any, object]], int]:
    """Samples lie along the first axis, which is the batch axis too unless the stack has one more than the input."""
    arrays = {name: _to_array(stack, f"{name!r} of the data" if name else "the data") for name, stack in stacks.items()}
    lengths = {len(array) for array in arrays.values() if array.ndim > 0}
    if len(lengths) != 1:
        shapes = ", ".join(f"{name}: {list(array.shape)}" for name, array in arrays.items())
        raise InputError(
            f"a dict is read as stacks of one length, but has {shapes or 'none'}; wrap a single sample in a list"
        )
    ranks = dict(inputs())
    if len(ranks) == 1:
        ranks[""] = next(iter(ranks.values()))

    def entry(name: str, array: NDArray[Any], index: int) -> object:
        if array.ndim == 0:
            return array
        return array[index] if array.ndim - 1 == ranks.get(name) else array[index : index + 1]

    count = lengths.pop()
    return ({name: entry(name, array, index) for name, array in arrays.items()} for index in range(count)), count


def _length(samples: Any) -> int | None:
    try:
        return len(samples)
    except (TypeError, NotImplementedError):  # a loader over a stream has a __len__ that raises
        return None


class _ListFile(str):
    """The path of a temporary list of samples, which lasts for as long as this object."""


def _paths_in(data: object) -> list[str] | None:
    """Of a list of paths, or of (path, label) pairs."""
    if isinstance(data, np.ndarray) and data.ndim == 1 and data.dtype.kind in "OU":
        data = data.tolist()
    if not isinstance(data, list | tuple | set | frozenset) or not data:
        return None
    paths = []
    for item in data:
        first = item[0] if isinstance(item, list | tuple) and item else item
        if not isinstance(first, str | os.PathLike):
            return None
        paths.append(os.path.abspath(path_argument(first, "a sample")))
    return paths if isinstance(data, list | tuple) else sorted(paths)


def _list_file(paths: list[str]) -> str:
    for index, path in enumerate(paths):
        if not os.path.isfile(path) or "\n" in path or "\r" in path:
            raise InputError(f"sample {index}, {path!r}, is not a file; give the paths of images or array files")
    handle, name = tempfile.mkstemp(prefix="octile-samples-", suffix=".txt")
    result = _ListFile(name)
    weakref.finalize(result, os.remove, name)
    with open(handle, "w", encoding="utf-8", errors="surrogateescape") as file:
        file.write("\n".join(paths))
    return result


def data_argument(data: Data | None, model: str | bytes, options: dict[str, object]) -> NativeData:
    """`model` and `options` are in their native forms."""
    if data is None:
        return None
    if isinstance(data, str | os.PathLike):
        return path_argument(data, "the data")
    if paths := _paths_in(data):
        return _list_file(paths)
    inputs = functools.cache(lambda: library.inputs_to_feed(model, options))
    if isinstance(data, Mapping) or _is_array(data):
        samples, count = _unstack(data if isinstance(data, Mapping) else {"": data}, inputs)
        return _stream(samples, inputs, copy=False), count
    if isinstance(data, bytes | np.generic | np.ndarray) or not (
        hasattr(data, "__iter__") or hasattr(data, "__getitem__")
    ):
        raise InputError(f"the data must be a path or an iterable of samples, not {type(data).__name__}")
    # The library reads ahead and keeps some samples, and an iterator may fill one buffer again and again.
    return _stream(data, inputs, copy=type(data) not in (list, tuple)), _length(data)
