"""Captures what a pipeline feeds to an ONNX Runtime session."""

from __future__ import annotations

import random
import threading
import warnings
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from octile._arguments import path_argument
from octile._errors import InputError, OctileWarning
from octile._options import PathLike

__all__ = ["Recorder"]


class Recorder:
    """Within a `with` block, saves the inputs of a session's runs as .npz files, which `quantize` takes as data.

    Args:
        session: An `onnxruntime.InferenceSession`, or an object that has one as `session`, as Optimum's models do.
        folder: Where to save them. It must be new or empty.
        samples: The most files. Of more runs, a random choice is kept, which is the same every time.
    """

    def __init__(self, session: Any, folder: PathLike, samples: int = 128) -> None:
        self._session: Any = session if hasattr(session, "run") else getattr(session, "session", session)
        if not hasattr(self._session, "run"):
            raise InputError(f"a Recorder needs an onnxruntime.InferenceSession, not a {type(session).__name__}")
        if isinstance(samples, bool) or not isinstance(samples, int | np.integer) or samples < 1:
            raise InputError(f"samples must be a whole number of at least 1, not {samples!r}")
        self.folder = Path(path_argument(folder, "the folder"))
        if self.folder.exists() and (self.folder.is_file() or any(self.folder.iterdir())):
            raise InputError(f"'{self.folder}' is not an empty folder; name a new one, so that nothing in it is lost")
        self.runs = 0
        self._most = int(samples)
        self._random = random.Random(0)
        self._lock = threading.Lock()
        self._replaced: Callable[..., Any] | None = None

    def __fspath__(self) -> str:
        return str(self.folder)

    def __enter__(self) -> Recorder:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._replaced = vars(self._session).get("run")
        run = self._session.run

        def recording_run(output_names: Any, input_feed: Mapping[str, Any], *more: Any, **named: Any) -> Any:
            outputs = run(output_names, input_feed, *more, **named)
            self._save(input_feed)
            return outputs

        self._session.run = recording_run
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        del self._session.run
        if self._replaced is not None:
            self._session.run = self._replaced
        if self.runs == 0 and kind is None:
            message = "nothing was recorded, since the session's run() was not called; turn I/O binding off"
            warnings.warn(message, OctileWarning, stacklevel=2)

    def _save(self, feed: Mapping[str, Any]) -> None:
        with self._lock:
            self.runs += 1
            place = self.runs - 1 if self.runs <= self._most else self._random.randrange(self.runs)
            if place >= self._most:
                return
            # numpy.savez would take an input called "file" for its own argument.
            with zipfile.ZipFile(self.folder / f"{place:06d}.npz", "w") as archive:
                for name, value in feed.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, value.numpy() if hasattr(value, "numpy") else value, allow_pickle=False)
