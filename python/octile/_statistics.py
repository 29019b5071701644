"""`calibrate`, `merge`, `table` and what they return."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from octile._arguments import Model, model_argument, options_argument, path_argument
from octile._calibration import calibrate_here
from octile._core import statistics as native
from octile._core.files import RunFiles
from octile._data import Data, data_argument
from octile._errors import InputError
from octile._observer import Observer, ProgressChoice
from octile._options import CalibrationOptions, PathLike, RangeOptions
from octile._scopes import Method
from octile._shards import ShardReader, calibrate_shards

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Statistics", "Table", "calibrate", "merge", "table"]


class Counts(NamedTuple):
    """Of one tensor's values, over all samples. The zeros are among the finite ones."""

    finite: int
    zeros: int
    non_finite: int


def _remove_own(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's file
        shutil.rmtree(folder, ignore_errors=True)


class Statistics:
    """What calibration learnt about a model's tensors. It can be pickled, and given wherever `stats` takes a path."""

    def __init__(self, statistics: native.Statistics) -> None:
        self._native = statistics
        self._file: str | None = None

    @classmethod
    def load(cls, path: PathLike) -> Statistics:
        return cls(native.load(path_argument(path, "the statistics")))

    @classmethod
    def from_bytes(cls, data: bytes) -> Statistics:
        return cls(native.from_bytes(bytes(data)))

    def save(self, path: PathLike) -> None:
        """Writes the file that `octile calibrate` would, atomically."""
        self._native.save(path_argument(path, "the output"))

    def to_bytes(self) -> bytes:
        return self._native.to_bytes()

    @property
    def samples(self) -> int:
        return self._native.samples()

    @property
    def model(self) -> str:
        """The model's fingerprint."""
        return self._native.model()

    @property
    def preprocessing(self) -> str:
        """As the command's flags; empty if there was none."""
        return self._native.preprocessing()

    def counts(self) -> dict[str, Counts]:
        return {name: Counts(*counts) for name, counts in self._native.counts().items()}

    def ranges(
        self, method: Method = "minmax", *, percentile: float | None = None, symmetric: bool = False
    ) -> dict[str, tuple[float, float]]:
        """Each tensor's range, within its extremes. `symmetric` chooses for a grid that is centred on zero."""
        return self._native.ranges(options_argument({"method": method, "percentile": percentile}), bool(symmetric))

    def __fspath__(self) -> str:
        """A temporary file that lasts as long as this object."""
        if self._file is None:
            folder = tempfile.mkdtemp(prefix="octile-")
            weakref.finalize(self, _remove_own, folder, os.getpid())
            self.save(file := os.path.join(folder, "given.stats"))
            self._file = file
        return self._file

    def __reduce__(self) -> tuple[object, ...]:
        return Statistics.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return self._native.summary()


@dataclass(frozen=True)
class Table:
    """A range for each float tensor of a model, under its original name."""

    ranges: dict[str, tuple[float, float]] = field(repr=False)
    method: str = "minmax"
    samples: int = 0
    notes: tuple[str, ...] = ()
    _read = RunFiles()  # what making it read, which `save` does not replace

    def save(
        self,
        path: PathLike,
        format: Literal["tensorrt", "onnxruntime", "aimet"] = "tensorrt",
        *,
        header: str | None = None,
    ) -> list[Path]:
        """Writes all of the format's files or none, as `octile table` does, and returns their paths."""
        ranges = {name: (float(low), float(high)) for name, (low, high) in self.ranges.items()}
        method = options_argument({"method": self.method})
        files = native.save_table(
            ranges, method, str(format), path_argument(path, "the output"), str(header or ""), self._read
        )
        return [Path(file) for file in files]


def calibrate(
    model: Model,
    data: Data | ShardReader,
    *,
    shard: str | tuple[int, int] | None = None,
    executor: Executor | None = None,
    shards: int | None = None,
    progress: ProgressChoice = None,
    **options: Unpack[CalibrationOptions],
) -> Statistics:
    """Sketches every float tensor in one pass over the data, for any target and method.

    Args:
        model: As for `quantize`.
        data: As for `quantize`. With an executor: a path that the workers can read, samples in a list or a stack, or
            a function `(index, count)` that gives the samples of one shard.
        shard: `(index, count)`, to read only that part of the samples.
        executor: Runs the shards: a process pool, or `client.get_executor()` of Dask.
        shards: How many tasks the executor gets, 16 by default. Each loads the model once.
        progress: As for `quantize`.
        **options: The flags of `octile calibrate`, with underscores.
    """
    if executor is None and shards is not None:
        raise InputError("shards has no effect without an executor; give one, or pick one part with shard=(i, n)")
    if executor is not None and shard is not None:
        raise InputError("an executor deals out the shards itself; leave out shard, and give their number as shards")
    settings = options_argument(options)
    if shard is not None:
        settings["shard"] = "/".join(map(str, shard)) if isinstance(shard, tuple | list) else str(shard)
    source = model_argument(model)
    with Observer(progress) as observer:
        if executor is not None:
            return Statistics(calibrate_shards(source, data, settings, executor, shards, observer))
        if callable(data) and not hasattr(data, "__iter__") and not hasattr(data, "__getitem__"):
            raise InputError("a function as data needs an executor; without one, pass the samples that it returns")
        return Statistics(calibrate_here(source, data, settings, None, observer))  # type: ignore[arg-type]


def merge(*parts: Statistics | PathLike | Iterable[Statistics | PathLike]) -> Statistics:
    """Adds up statistics or their files. Refuses parts of another model or preprocessing, or that share samples."""
    items = [
        item
        for part in parts
        for item in (part if isinstance(part, Iterable) and not isinstance(part, str | bytes) else [part])
    ]
    held = [item._native for item in items if isinstance(item, Statistics)]
    files = [path_argument(item, "each part") for item in items if not isinstance(item, Statistics)]
    with Observer(None) as observer:
        if files and not held:
            return Statistics(native.merge_files(files, observer))
    return Statistics(native.merge(held + [native.load(file) for file in files]))


def table(
    model: Model, data: Data | None = None, *, progress: ProgressChoice = None, **options: Unpack[RangeOptions]
) -> Table:
    """A calibration table from `data` or `stats`. The keywords are the flags of `octile table`."""
    settings = options_argument(options)
    source = model_argument(model)
    with Observer(progress) as observer:
        ranges, method, samples, notes, read = native.make_table(
            source, data_argument(data, source, settings), settings, observer
        )
    made = Table(ranges, method, samples, tuple(notes))
    object.__setattr__(made, "_read", read)
    return made
