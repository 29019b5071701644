"""Turns data readers into streams of feeds."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from octile._errors import InputError


def feeds_of(reader: Any) -> Iterator[Any]:
    """ONNX Runtime's GPTQ and its debugging helpers iterate over a reader, so scripts give plain iterables too."""
    if callable(getattr(reader, "get_next", None)):
        return iter(lambda: reader.get_next() or None, None)
    if not isinstance(reader, Iterable) or isinstance(reader, str | bytes | Mapping):
        raise InputError(f"the data reader must have a get_next() method, which a {type(reader).__name__} lacks")
    return iter(reader)


def strided_feeds(reader: Any, stride: int) -> Iterator[Any]:
    if not (hasattr(reader, "set_range") and hasattr(reader, "__len__")):
        raise InputError("CalibStridedMinMax needs a reader with __len__ and set_range; memory is flat without it")
    length = len(reader)
    for start in range(0, length, stride):
        reader.set_range(start_index=start, end_index=min(start + stride, length))
        yield from feeds_of(reader)


class FirstFeeds:
    """Copies of the first feeds of a reader that is used up before quantizing starts."""

    def __init__(self, most: int, most_bytes: int) -> None:
        self.feeds: tuple[Any, ...] = ()
        self._most = most
        self._bytes_left = most_bytes

    def passing(self, feeds: Iterator[Any]) -> Iterator[Any]:
        for feed in feeds:
            if len(self.feeds) < self._most and self._bytes_left >= 0 and isinstance(feed, Mapping):
                self._bytes_left -= sum(np.asarray(array).nbytes for array in feed.values())
                if self._bytes_left >= 0:
                    self.feeds += (copy.deepcopy(feed),)
            yield feed
