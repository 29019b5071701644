"""One calibration pass: in this process on the CPU, or in a child process on another execution provider.

octile's copy of ONNX Runtime and Python's share one pointer to the providers' host, so the child never imports
`onnxruntime`. It asks for each sample and reports through a pipe, so the user's code still runs in the parent.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterator
from typing import IO, Any, TypeAlias

from octile._core import statistics as native
from octile._data import Data, NativeData, NativeSample, data_argument
from octile._errors import OctileError
from octile._observer import Observer

# The operators whose tensors a table needs, and whether it needs histograms. None gathers everything.
TableScope: TypeAlias = tuple[list[str], bool] | None

_CHILD = "import sys; sys.path[:] = sys.argv[1:]; from octile._calibration import serve; serve()"


def calibrate_here(
    model: str | bytes, data: Data | None, options: dict[str, object], scope: TableScope, observer: Observer
) -> native.Statistics:
    """`model` and `options` are in their native forms."""
    samples = data_argument(data, model, options)
    provider = options.get("provider")
    if isinstance(provider, str) and native.is_accelerator(provider):
        return _calibrate_in_child(model, samples, options, scope, observer)
    return native.calibrate(model, samples, options, scope, observer)


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _calibrate_in_child(
    model: str | bytes, data: NativeData, options: dict[str, object], scope: TableScope, observer: Observer
) -> native.Statistics:
    stream, described = (data[0], (None, data[1])) if isinstance(data, tuple) else (iter(()), data)
    child = subprocess.Popen([sys.executable, "-c", _CHILD, *sys.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert child.stdin is not None and child.stdout is not None
    answer: list[object] = [(model, described, options, scope)]
    try:
        while True:
            try:
                if answer:
                    _send(child.stdin, answer.pop())
                kind, content = pickle.load(child.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                raise OctileError(
                    f"calibration on the provider {options['provider']!r} ended with status {child.wait()}; "
                    "leave out the provider to use the CPU"
                ) from None
            if kind == "done":
                return native.from_bytes(content)
            if kind == "error":
                raise content
            if kind == "next":
                answer.append(next(stream, None))
            else:
                getattr(observer, kind)(*content)
    finally:
        child.kill()
        child.wait()
        child.stdout.close()
        with contextlib.suppress(OSError):
            child.stdin.close()


class _Parent(Observer):
    """The child's view of the calling process."""

    def __init__(self) -> None:
        super().__init__(False)
        self._pipe = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # what a provider prints must stay out of the pipe

    def send(self, kind: str, content: object = None) -> None:
        _send(self._pipe, (kind, content))

    def receive(self) -> Any:
        return pickle.load(sys.stdin.buffer)

    def progress(self, stage: str, unit: str, done: int, total: int, finished: bool) -> None:
        self.send("progress", (stage, unit, done, total, finished))

    def warn(self, message: str) -> None:
        self.send("warn", (message,))

    def samples(self) -> Iterator[NativeSample]:
        self.send("next")
        while (sample := self.receive()) is not None:
            yield sample
            self.send("next")


def serve() -> None:
    """The child's main function."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
    native.set_runtime_is_shared(False)
    parent = _Parent()
    model, data, options, scope = parent.receive()
    if isinstance(data, tuple):
        data = (parent.samples(), data[1])
    try:
        parent.send("done", native.calibrate(model, data, options, scope, parent).to_bytes())
    except (OctileError, MemoryError) as error:
        parent.send("error", error)
