"""nncase's option classes, with its fields and defaults. As there, setting a field that does not exist is an error."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from octile import InputError


@dataclass(slots=True)
class CompileOptions:
    target: str = ""
    quant_type: str = "uint8"
    w_quant_type: str = "uint8"

    preprocess: bool = False
    input_type: str = "default"
    input_shape: Sequence[int] = field(default_factory=list)
    input_range: Sequence[float] = field(default_factory=lambda: [0.0, 1.0])
    input_layout: str = "NCHW"
    model_layout: str = ""
    swapRB: bool = False
    letterbox_value: float = 0.0
    mean: Sequence[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    std: Sequence[float] = field(default_factory=lambda: [1.0, 1.0, 1.0])

    dump_dir: str | os.PathLike[str] = ""
    dump_ir: bool = False
    dump_asm: bool = False
    dump_quant_error: bool = False

    # These must keep their defaults.
    output_layout: str = "NCHW"
    output_type: str = "float32"
    output_range: Sequence[float] = field(default_factory=list)
    use_mse_quant_w: bool = False
    split_w_to_act: bool = False
    dump_import_op_range: bool = False
    is_fpga: bool = False
    benchmark_only: bool = False


@dataclass(slots=True)
class ImportOptions:
    output_arrays: Sequence[str] = field(default_factory=list)


@dataclass(slots=True)
class PTQTensorOptions:
    """Unless `calibrate_method` names one of nncase's methods, octile chooses the ranges."""

    calibrate_method: str = "auto"
    samples_count: int = 0
    _data: bytes | None = field(default=None, init=False, repr=False)

    def set_tensor_data(self, data: bytes) -> None:
        """Every sample of the first input, then every sample of the next, as the kmodel takes them."""
        try:
            self._data = data if isinstance(data, bytes) else memoryview(data).tobytes()
        except TypeError:
            raise InputError(f"set_tensor_data takes bytes, such as array.tobytes(), not {type(data)}") from None


_REFUSED = {
    "output_type": "Outputs are float32",
    "output_range": "Outputs are float32",
    "use_mse_quant_w": "octile rounds the weights for the least error anyway",
    "split_w_to_act": "octile equalises the weights' channels instead",
    "dump_import_op_range": "Compiler.plan has the ranges, and 'octile table' writes them",
    "is_fpga": "octile compiles for the chips only",
    "benchmark_only": "octile always writes the weights",
}
_NEED_PREPROCESS = ("input_type", "input_layout", "swapRB", "letterbox_value", "mean", "std")


def _layout(name: str) -> str:
    if name not in ("NCHW", "NHWC"):
        raise ValueError("it must be 'NCHW' or 'NHWC'")
    return name


def _numbers(values: Sequence[float]) -> list[float]:
    return [float(value) for value in values]


def _pair(values: Sequence[float]) -> list[float]:
    low, high = _numbers(values)
    return [low, high]


def _shape(sizes: Sequence[int]) -> list[int]:
    if not all(0 < operator.index(size) < 2**31 for size in sizes):
        raise ValueError("each size must be from 1 to 2**31 - 1")
    return [int(size) for size in sizes]


_READERS: dict[str, Callable[[Any], object]] = {
    "input_shape": _shape,
    "input_range": _pair,
    "output_range": _numbers,
    "mean": _numbers,
    "std": _numbers,
    "letterbox_value": float,
    "dump_dir": os.fsdecode,
    "input_layout": _layout,
    "output_layout": _layout,
    "model_layout": lambda name: _layout(name or "NCHW"),
}


def _read(options: CompileOptions) -> dict[str, Any]:
    values = {}
    for each in fields(options):
        value = getattr(options, each.name)
        try:
            values[each.name] = _READERS.get(each.name, bool if isinstance(each.default, bool) else str)(value)
        except (TypeError, ValueError) as error:
            raise InputError(f"CompileOptions.{each.name} cannot be {value!r}: {error}") from None
    return values


def _check_preprocess_is_unneeded(values: dict[str, Any]) -> None:
    """nncase ignores these fields, then reads the pixels as floats, and can hang on the resulting ranges."""
    neutral = {
        "input_type": values["input_type"] in ("default", "float32"),
        "input_layout": values["input_layout"] == values["model_layout"],
        "mean": not any(values["mean"]),
        "std": set(values["std"]) <= {1},
    }
    ignored = [f"{name} = {values[name]!r}" for name in _NEED_PREPROCESS if not neutral.get(name, not values[name])]
    if values["input_range"] != [0, 1]:
        ignored.append(f"input_range = {values['input_range']}")
    if ignored:
        raise InputError(
            f"{', '.join(ignored)} would be ignored without preprocess = True. Set that, or leave them out and give "
            "float32 samples that are already preprocessed"
        )


def checked_fields(options: CompileOptions) -> dict[str, Any]:
    """Every field, in the form that the native module reads."""
    if not isinstance(options, CompileOptions):
        raise InputError(f"Compiler takes an octile.compat.nncase.CompileOptions, not {type(options)}")
    values, defaults = _read(options), _read(CompileOptions())
    if values["target"] not in ("k210", "k230"):
        raise InputError(f"octile does not support target = {values['target']!r}. Use 'k210' or 'k230'")
    for name, advice in _REFUSED.items():
        if values[name] != defaults[name]:
            raise InputError(f"octile does not support {name} = {values[name]!r}. {advice}; leave it out")
    if values["output_layout"] not in (defaults["output_layout"], values["model_layout"]):
        raise InputError("octile does not support output_layout = 'NHWC'. Outputs keep the model's; leave it out")
    if not values["preprocess"]:
        _check_preprocess_is_unneeded(values)
    if values["input_type"] not in ("default", "uint8", "float32"):
        raise InputError(f"octile does not support input_type = {values['input_type']!r}. Use 'uint8' or 'float32'")
    return values | {"input_type": "uint8" if values["input_type"] == "default" else values["input_type"]}
