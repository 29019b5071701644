"""Reads the arguments that several of the calls share."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn, TypeVar

from octile._core import statistics as native
from octile._errors import InputError

_Enum = TypeVar("_Enum", bound=enum.Enum)


def refuse(name: str, value: object, remedy: str) -> NoReturn:
    raise InputError(f"octile cannot honour {name}={value}; {remedy}")


def member(kind: type[_Enum], value: object, name: str) -> _Enum:
    """Also takes ONNX Runtime's own member, or its name."""
    word = value.name if isinstance(value, enum.Enum) else value
    if not isinstance(word, str) or word not in kind.__members__:
        raise InputError(f"{name} must be one of {kind.__name__}'s {', '.join(kind.__members__)}, not {value!r}")
    return kind[word]


def names(value: Iterable[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())


class ExtraOptions:
    """Each option is taken once, and `finish` refuses what is left and switched on."""

    def __init__(self, given: Mapping[str, Any] | None) -> None:
        self._left = dict(given or {})
        self._known: list[str] = []

    def take(self, name: str, default: Any = None) -> Any:
        self._known.append(name)
        value = self._left.pop(name, None)
        return default if value is None else value

    def only(self, name: str, usual: object, remedy: str) -> None:
        """For an option of which octile has just one value."""
        value = self._left.pop(name, None)
        if value is not None and value != usual and (value or usual):
            refuse(f"extra_options[{name!r}]", value, remedy)

    def ignore(self, *names: str) -> None:
        """For options that change nothing in this call, in ONNX Runtime or here."""
        for name in names:
            self._left.pop(name, None)

    def finish(self) -> None:
        for name, value in self._left.items():
            if value:
                refuse(f"extra_options[{name!r}]", value, f"this call takes {', '.join(self._known)}")


def provider_among(providers: Iterable[Any] | None) -> str | None:
    """The first that is installed. If that is the CPU's, one that was preferred, so that the library warns of it."""
    missing = None
    for entry in names(providers):
        name, settings = (entry, None) if isinstance(entry, str) else entry
        if name == "CPUExecutionProvider":
            break
        if not native.is_accelerator(name):
            missing = missing or name
        elif settings:
            refuse(f"the options of {name}", settings, "name it alone, and pick a GPU with CUDA_VISIBLE_DEVICES")
        else:
            return name
    return missing
