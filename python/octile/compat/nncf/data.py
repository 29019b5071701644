"""NNCF's wrapper for a data loader."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any


class _View:
    """Some items of a source, transformed. It can be iterated as often as the source can."""

    def __init__(
        self, source: Iterable[Any], transform: Callable[[Any], Any] | None, indices: list[int] | None
    ) -> None:
        self._source = source
        self._transform = transform
        self._indices = indices

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items()) if self._transform is None else map(self._transform, self._items())

    def _items(self) -> Iterable[Any]:
        if self._indices is None:
            return self._source
        if hasattr(self._source, "__getitem__"):
            return (self._source[index] for index in self._indices)
        wanted = set(self._indices)
        head = itertools.islice(self._source, max(wanted, default=-1) + 1)
        return (item for index, item in enumerate(head) if index in wanted)


class Dataset:
    """Any iterable, even one that can be read only once, and a function that turns an item into the model's feed."""

    def __init__(self, data_source: Iterable[Any], transform_func: Callable[..., Any] | None = None) -> None:
        self._data_source = data_source
        self._transform_func = transform_func

    def get_data(self, indices: list[int] | None = None) -> Iterable[Any]:
        return _View(self._data_source, None, indices)

    def get_inference_data(self, indices: list[int] | None = None) -> Iterable[Any]:
        return _View(self._data_source, self._transform_func, indices)

    def get_length(self) -> int | None:
        try:
            return len(self._data_source)  # type: ignore[arg-type]
        except (TypeError, NotImplementedError):
            return None

    def get_batch_size(self) -> int | None:
        size: int | None = getattr(self._data_source, "batch_size", None)
        return size
