"""Shows a call's progress and passes on its warnings."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any, TypeAlias

from octile._errors import InputError, OctileWarning


@dataclass(frozen=True)
class Progress:
    """Where a stage stands. `total` is None when unknown."""

    stage: str
    unit: str
    done: int
    total: int | None
    finished: bool


ProgressChoice: TypeAlias = bool | Callable[[Progress], object] | None


def _is_watched() -> bool:
    in_notebook = "ipykernel" in sys.modules or "google.colab" in sys.modules
    return in_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


def _callers_stack_level() -> int:
    """Warnings point at the user's line, however many of the package's functions lie between."""
    package = os.path.dirname(__file__) + os.sep
    level = 1
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame = frame.f_back
        level += 1
    return level


class Observer:
    """Use it in a `with` block around one native call, which calls `progress` and `warn` on the same thread."""

    def __init__(self, choice: ProgressChoice) -> None:
        if not (choice is None or isinstance(choice, bool) or callable(choice)):
            raise InputError(f"progress must be True, False, None or a function, not {type(choice).__name__}")
        self._show: Callable[[Progress], object] | None = None
        if callable(choice):
            self._show = choice
        elif choice or (choice is None and _is_watched()):
            self._show = self._draw
        self._bar: Any = None

    def __enter__(self) -> Observer:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_bar()

    def progress(self, stage: str, unit: str, done: int, total: int, finished: bool) -> None:
        if self._show is not None:
            self._show(Progress(stage, unit, done, total or None, finished))

    def warn(self, message: str) -> None:
        if self._bar is not None:
            self._bar.clear()
        warnings.warn(message, OctileWarning, stacklevel=_callers_stack_level())

    def _draw(self, step: Progress) -> None:
        if step.finished:
            self._close_bar()
            return
        if self._bar is None:
            from tqdm.auto import tqdm

            self._bar = tqdm(
                desc=step.stage, total=step.total, initial=step.done, unit=step.unit or "step", delay=0.3, leave=False
            )
        self._bar.update(step.done - self._bar.n)

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None
