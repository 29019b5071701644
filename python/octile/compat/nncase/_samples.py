"""What `set_tensor_data` was given, as one feed for each sample."""

from __future__ import annotations

import itertools
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from octile import InputError

# The name, type and shape of each of the kmodel's inputs.
Inputs: TypeAlias = list[tuple[str, str, list[int]]]
Feeds: TypeAlias = list[dict[str, NDArray[Any]]]


def _from_bytes(data: bytes, count: int, inputs: Inputs) -> Feeds:
    sizes = [count * math.prod(shape) * np.dtype(dtype).itemsize for _, dtype, shape in inputs]
    if sum(sizes) != len(data):
        forms = " and ".join(f"{dtype} {shape}" for _, dtype, shape in inputs)
        advice = "For uint8 pixels, set preprocess = True" if len(data) * 4 == sum(sizes) else "Check their type"
        raise InputError(
            f"set_tensor_data got {len(data):,} bytes, but samples_count = {count} of {forms} takes {sum(sizes):,}. "
            f"{advice}, and check samples_count and input_shape"
        )
    stacks, start = {}, 0
    for (name, dtype, shape), size in zip(inputs, sizes, strict=True):
        stacks[name] = np.frombuffer(memoryview(data)[start : start + size], dtype).reshape(count, *shape)
        start += size
    return [{name: stack[index] for name, stack in stacks.items()} for index in range(count)]


def _from_lists(rows: Any, count: int, inputs: Inputs) -> Feeds:
    """nncase 2.x reads the rows column by column. With one input, each sample may thus be a row of its own."""
    if len({len(row) for row in rows}) > 1:
        raise InputError("set_tensor_data needs lists of one length: one for each input, with an array for each sample")
    arrays = list(itertools.chain.from_iterable(zip(*rows, strict=True)))
    if not arrays or len(arrays) != (count or len(arrays) // len(inputs)) * len(inputs):
        raise InputError(
            f"set_tensor_data got {len(arrays)} arrays, but samples_count is {count} and the kmodel takes "
            f"{len(inputs)} for each sample. Give one list for each input, with an array for each sample"
        )
    feeds: Feeds = [{} for _ in range(len(arrays) // len(inputs))]
    for index, (array, (name, dtype, shape)) in enumerate(zip(arrays, itertools.cycle(inputs))):
        if array.dtype != dtype or list(array.shape) not in (shape, shape[1:] if shape[:1] == [1] else shape):
            raise InputError(
                f"sample {index // len(inputs)} of set_tensor_data is {array.dtype} {list(array.shape)}, but the "
                f"kmodel takes {dtype} {shape} for {name!r}. Check preprocess, input_type and input_shape"
            )
        feeds[index // len(inputs)][name] = array.reshape(shape)
    return feeds


def feeds_from(data: Any, count: int, inputs: Inputs) -> Feeds:
    """A count of 0 takes all of the arrays in lists."""
    if isinstance(data, np.ndarray) and (data.dtype == object or data.ndim == len(inputs[0][2]) + 2):
        data = list(data)  # the lists of 2.x as one array
    if isinstance(data, list):
        return _from_lists(data, count, inputs)
    if count < 1:
        raise InputError(f"samples_count must be the number of samples given, not {count!r}")
    return _from_bytes(data.tobytes() if isinstance(data, np.ndarray) else data, count, inputs)
