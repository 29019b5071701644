"""Calibration in shards, on any `concurrent.futures.Executor`.

A task has no effect but its result, so one that an executor runs again after a failure still counts once.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, as_completed
from typing import Any, TypeAlias

from octile._calibration import calibrate_here
from octile._core import library
from octile._core import statistics as native
from octile._data import Data
from octile._errors import InputError
from octile._observer import Observer

ShardReader: TypeAlias = Callable[[int, int], Iterable[Any]]
_Options: TypeAlias = dict[str, object]

_DEFAULT_SHARDS = 16


class _Recorder(Observer):
    """Keeps a worker's warnings for the caller."""

    def __init__(self) -> None:
        super().__init__(False)
        self.warnings: list[str] = []

    def warn(self, message: str) -> None:
        self.warnings.append(message)


def calibrate_shard(
    model: str | bytes, data: Any, options: _Options, shard: tuple[int, int] | None
) -> tuple[bytes | None, list[str]]:
    """Runs on a worker. `shard` is given if `data` is a function. A shard without samples may give None."""
    if shard is not None:
        data = data(*shard)
        if not isinstance(data, str | os.PathLike | Mapping) and not hasattr(data, "__array__"):
            samples = iter(data)
            if not (first := list(itertools.islice(samples, 1))):
                return None, []
            data = itertools.chain(first, samples)
    recorder = _Recorder()
    return calibrate_here(model, data, options, None, recorder).to_bytes(), recorder.warnings


def _sample_limit(options: _Options) -> int | None:
    """None for all."""
    default = next(row["default"] for row in library.option_table() if row["name"] == "samples")
    word = str(options.get("samples") or default)
    if word != "all" and not (word.isdecimal() and int(word) > 0):
        raise InputError(f"samples must be at least 1, or 'all', not {word!r}")
    return None if word == "all" else int(word)


def _is_stack(data: object) -> bool:
    return hasattr(data, "__array__") and getattr(data, "ndim", 0) > 0


def _length(data: Any) -> int:
    stacks = [each for each in data.values() if _is_stack(each)] if isinstance(data, Mapping) else [data]
    lengths = {len(stack) for stack in stacks}
    if len(lengths) != 1:
        raise InputError("a dict is read as stacks of one length; wrap a single sample in a list")
    return lengths.pop()


def _part(data: Any, part: slice) -> Any:
    if isinstance(data, Mapping):
        return {name: stack[part] if _is_stack(stack) else stack for name, stack in data.items()}
    return data[part]


def _tasks(data: Any, options: _Options, count: int) -> Iterator[tuple[Any, _Options, tuple[int, int] | None]]:
    """The last three arguments of each `calibrate_shard`. Together they read what one process would."""
    if isinstance(data, str | os.PathLike):
        for index in range(count):
            yield os.path.abspath(data), {**options, "shard": f"{index}/{count}"}, None
        return
    limit = _sample_limit(options)
    if isinstance(data, list | tuple | Mapping) or _is_stack(data):
        taken = min(_length(data), limit or _length(data))
        for index in range(min(count, taken)):
            yield _part(data, slice(index, taken, count)), {**options, "samples": "all"}, None
    elif callable(data):
        for index in range(min(count, limit or count)):
            share = "all" if limit is None else str(len(range(index, limit, count)))
            yield data, {**options, "samples": share}, (index, count)
    else:
        raise InputError(
            f"workers cannot share a {type(data).__name__}; with an executor, give a path, a list, a stack, or a "
            "function (index, count) that returns the samples of one shard"
        )


def _check(executor: object, shards: object, options: _Options) -> None:
    if not isinstance(executor, Executor):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}; "
            "for Dask, pass client.get_executor()"
        )
    if shards is not None and (not isinstance(shards, int) or isinstance(shards, bool) or shards < 1):
        raise InputError(f"shards must be a whole number from 1, not {shards!r}")
    for name in ("checkpoint", "resume", "config"):
        if options.get(name) not in (None, "false"):
            raise InputError(f"{name} cannot be used with an executor, whose workers may share no files; leave it out")


def calibrate_shards(
    model: str | bytes,
    data: Data | ShardReader,
    options: _Options,
    executor: Executor,
    shards: int | None,
    observer: Observer,
) -> native.Statistics:
    """`model` and `options` are in their native forms."""
    _check(executor, shards, options)
    source = os.path.abspath(model) if isinstance(model, str) else model
    merged: list[native.Statistics] = []
    warned: set[str] = set()
    pending = set()
    try:
        for task in _tasks(data, options, shards or _DEFAULT_SHARDS):
            pending.add(executor.submit(calibrate_shard, source, *task))
        total = len(pending)
        observer.progress("Calibrating", "shard", 0, total, False)
        for future in as_completed(pending):
            pending.remove(future)  # so that its result is freed
            part, warnings = future.result()
            if part is not None:
                merged = [native.merge([*merged, native.from_bytes(part)])]
            for message in sorted(set(warnings) - warned):
                observer.warn(message)
            warned.update(warnings)
            observer.progress("Calibrating", "shard", total - len(pending), total, not pending)
    finally:
        for future in pending:
            future.cancel()
    if not merged:
        raise InputError("the data holds no samples. Give at least one")
    return merged[0]
