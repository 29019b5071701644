"""Turns models, paths and options into the plain forms that the native module reads."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol, TypeAlias

from octile._errors import InputError, LimitError
from octile._options import PathLike
from octile._scopes import Between, Override, override_rules, scope_options


class ModelProto(Protocol):
    """An `onnx.ModelProto`, without depending on onnx."""

    def SerializeToString(self) -> bytes: ...


Model: TypeAlias = PathLike | bytes | bytearray | memoryview | ModelProto

_DEEPEST_VALUE = 8


def path_argument(path: object, what: str) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{what} must be a path, not {type(path).__name__}")
    if not (name := os.fsdecode(path)):
        raise InputError(f"{what} is an empty path")
    return os.path.expanduser(name)


def model_argument(model: Model) -> str | bytes:
    """A path, or the serialised model."""
    if isinstance(model, str | os.PathLike):
        return path_argument(model, "the model")
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if not (hasattr(model, "SerializeToString") and hasattr(model, "graph")):
        raise InputError(
            f"the model must be a path, bytes or an onnx.ModelProto, not {type(model).__name__}; "
            "export other models to ONNX first, for example with torch.onnx.export"
        )
    try:
        return model.SerializeToString()
    except Exception as error:  # protobuf's back ends each raise their own
        raise LimitError(
            f"the model cannot be serialised ({error}); over 2 GB, save it with external data and pass its path"
        ) from error


def _plain(option: str, value: object, depth: int = 0) -> object:
    """Words, lists and dicts, as a config file would hold them."""
    if value is None or isinstance(value, str):
        return value
    if depth > _DEEPEST_VALUE:
        raise InputError(f"{option}: the value is nested too deeply")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Between):
        return _plain(option, {"firsts": value.firsts, "lasts": value.lasts}, depth + 1)
    if isinstance(value, Mapping):
        return {str(key): _plain(option, item, depth + 1) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return _plain(option, value.tolist(), depth + 1)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return [_plain(option, item, depth + 1) for item in value]
    raise InputError(f"{option}: cannot take a value of type {type(value).__name__}")


def _as_list(value: object) -> list[object]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]


def _checked_metric(metric: Callable[[str], Any]) -> Callable[[str], float]:
    def score(path: str) -> float:
        value = metric(path)
        if not hasattr(value, "__float__") or not math.isfinite(value):
            raise InputError(f"metric must return a finite number, not {value!r}")
        return float(value)

    return score


def options_argument(options: Mapping[str, object]) -> dict[str, object]:
    """The library checks the names and the values."""
    result: dict[str, object] = {}
    rules: list[tuple[str, object]] = []
    for name, value in options.items():
        if name == "config":
            if value is not None:
                result[name] = path_argument(value, name)
        elif name == "metric" and callable(value):
            result[name] = _checked_metric(value)
        elif name == "input_shape" and isinstance(value, Mapping):
            result[name] = [f"{key}={'x'.join(map(str, _as_list(sizes)))}" for key, sizes in value.items()]
        elif name in ("exclude", "include") and value is not None:
            rules += scope_options(name, value)
        elif name == "overrides" and value is not None:
            for item in _as_list(value):
                rules += [(name, rule) for rule in (override_rules(item) if isinstance(item, Override) else [item])]
        else:
            result[name] = _plain(name, value)
    for name, rule in rules:
        earlier = result.get(name)
        values = result[name] = earlier if isinstance(earlier, list) else [] if earlier is None else [earlier]
        values.append(_plain(name, rule))
    return result
