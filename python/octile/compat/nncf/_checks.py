"""Reads the arguments that several of the calls share, be they of this package's classes or of NNCF's own."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from enum import Enum
from typing import Any, NoReturn, TypeVar

from octile.compat.nncf import scopes
from octile.compat.nncf.errors import ParameterNotSupportedError, ValidationError
from octile.compat.nncf.quantization import advanced_parameters, range_estimator

_Enum = TypeVar("_Enum", bound=Enum)
_Value = TypeVar("_Value")

_OUR_CLASSES = {**vars(advanced_parameters), **vars(range_estimator), **vars(scopes)}


def refuse(name: str, value: object, nearest: str) -> NoReturn:
    raise ParameterNotSupportedError(f"octile does not support {name}={value}. {nearest}")


def refuse_changed(name: str, parameters: Any, nearest: Mapping[str, str]) -> None:
    """Refuses the first of the fields named in `nearest` that does not have its default."""
    defaults = type(parameters)()
    for field, advice in nearest.items():
        if getattr(parameters, field) != getattr(defaults, field):
            refuse(f"{name}.{field}", getattr(parameters, field), advice)


def fields_of(parameters: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(parameters)]


def member(name: str, kind: type[_Enum], value: object) -> _Enum:
    """Takes a member, its value, or the same member of NNCF's own enumeration."""
    try:
        return kind(getattr(value, "value", value))
    except ValueError:
        raise ValidationError(f"{name} must be one of {', '.join(map(repr, kind))}, not {value!r}") from None


def _adopted(value: Any) -> Any:
    """NNCF's own objects as ours of the same names. A field that is None gets its default."""
    if isinstance(value, list):
        return [_adopted(each) for each in value]
    ours = _OUR_CLASSES.get(type(value).__name__)
    if isinstance(value, Enum) and isinstance(ours, type) and issubclass(ours, Enum):
        return ours.__members__.get(value.name, value)
    if not (dataclasses.is_dataclass(value) and isinstance(ours, type) and dataclasses.is_dataclass(ours)):
        return value
    given = {name: field for name in fields_of(value) if (field := getattr(value, name)) is not None}
    theirs: Any = type(value)
    for name in given.keys() - fields_of(ours):
        if given.pop(name) != getattr(theirs(), name):
            refuse(f"{ours.__name__}.{name}", getattr(value, name), "It is newer than NNCF 3.5; leave it out")
    return ours(**{name: _adopted(field) for name, field in given.items()})


def instance(name: str, kind: type[_Value], value: object) -> _Value:
    """None means the defaults."""
    if value is None:
        return kind()
    if not isinstance(value := _adopted(value), kind):
        raise ValidationError(f"{name} must be an nncf.{kind.__name__}, not {type(value)}")
    return value


def check_dataset(name: str, dataset: object) -> None:
    if not hasattr(dataset, "get_inference_data"):
        raise ValidationError(f"{name} must be an nncf.Dataset, not {type(dataset).__name__}. Wrap it in one")
