"""The option classes of nncase 1.x and 2.x in one. Setting a field that neither has is an error."""

from __future__ import annotations

import functools
import operator
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from octile import InputError, OctileWarning

TARGETS = ("k210", "k230")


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

    # All but the first must keep their defaults.
    output_layout: str = "NCHW"
    output_type: str = "float32"
    output_range: Sequence[float] = field(default_factory=list)
    use_mse_quant_w: bool = False
    split_w_to_act: bool = False
    dump_import_op_range: bool = False
    is_fpga: bool = False
    benchmark_only: bool = False

    # Those of 2.x. Shape buckets must stay off, and the rest then has no effect.
    input_file: str = ""
    shape_bucket_enable: bool = False
    shape_bucket_range_info: dict[str, Any] = field(default_factory=dict)
    shape_bucket_segments_count: int = 2
    shape_bucket_fix_var_map: dict[str, int] = field(default_factory=dict)


@dataclass(slots=True)
class ImportOptions:
    output_arrays: Sequence[str] = field(default_factory=list)


@dataclass(slots=True)
class PTQTensorOptions:
    """Unless `calibrate_method` names one of nncase's methods, octile chooses the ranges."""

    calibrate_method: str = "auto"
    samples_count: int = 0

    # Those of 2.x. A type that is not uint8 takes the place of the one in CompileOptions.
    quant_type: str = "uint8"
    w_quant_type: str = "uint8"
    finetune_weights_method: str = "NoFineTuneWeights"
    dump_quant_error: bool = False
    dump_quant_error_symmetric_for_signed: bool = True
    use_mix_quant: bool = False
    quant_scheme: str = ""
    quant_scheme_strict_mode: bool = False
    export_quant_scheme: bool = False
    export_weight_range_by_channel: bool = False
    # nncase 2.x never reads these.
    use_mse_quant_w: bool = False
    input_mean: float = 0.5
    input_std: float = 0.5

    _data: Any = field(default=None, init=False, repr=False)

    def set_tensor_data(self, data: Any) -> None:
        """1.x gives bytes: all samples of the first input, then of the next. 2.x gives a list of arrays for each."""
        try:
            if isinstance(data, list | tuple):
                self._data = [[np.array(array) for array in row] for row in data]
            elif isinstance(data, np.ndarray):
                self._data = data.copy()
            else:
                self._data = data if isinstance(data, bytes) else memoryview(data).tobytes()
        except TypeError:
            raise InputError(f"set_tensor_data takes bytes or lists of arrays, not {type(data)}") from None


_REFUSED = {
    "output_type": "Outputs are float32",
    "output_range": "Outputs are float32",
    "use_mse_quant_w": "octile rounds the weights for the least error anyway",
    "split_w_to_act": "octile equalises the weights' channels instead",
    "dump_import_op_range": "Compiler.plan has the ranges, and 'octile table' writes them",
    "is_fpga": "octile compiles for the chips only",
    "benchmark_only": "octile always writes the weights",
    "shape_bucket_enable": "A kmodel has one input size here",
}
_REFUSED_FOR_PTQ = {
    "finetune_weights_method": "octile equalises the weights and corrects the biases instead",
    "use_mix_quant": "octile gives all layers one type",
    "quant_scheme": "octile writes the scheme from its own ranges, and Compiler(options, overrides=...) sets some",
    "export_quant_scheme": "Compiler.plan has the ranges",
}
_METHODS_OF_2X = {"NoClip": "no_clip", "Kld": "entropy"}
_NEED_PREPROCESS = ("input_type", "input_layout", "swapRB", "letterbox_value", "mean", "std")


def _layout(name: str) -> str:
    if name not in ("NCHW", "NHWC"):
        raise ValueError("it must be 'NCHW' or 'NHWC'")
    return name


def _layout_or_permutation(to_nhwc: str, name: str) -> str:
    """2.x also takes a permutation, and an empty name for the model's own layout."""
    name = {to_nhwc: "NHWC", "0,1,2,3": ""}.get(str(name).replace(" ", ""), name)
    return name and _layout(name)


def _numbers(values: Sequence[float]) -> list[float]:
    return [float(value) for value in values]


def _pair(values: Sequence[float]) -> list[float]:
    low, high = _numbers(values) or (0, 1)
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
    "input_layout": functools.partial(_layout_or_permutation, "0,3,1,2"),
    "output_layout": functools.partial(_layout_or_permutation, "0,2,3,1"),
    "model_layout": lambda name: _layout(name or "NCHW"),
}


def _read(options: CompileOptions) -> dict[str, Any]:
    values = {}
    for each in fields(options):
        value = getattr(options if getattr(options, each.name) is not None else CompileOptions(), each.name)
        try:
            values[each.name] = _READERS.get(each.name, bool if isinstance(each.default, bool) else str)(value)
        except (TypeError, ValueError) as error:
            raise InputError(f"CompileOptions.{each.name} cannot be {value!r}: {error}") from None
    return values | {"input_layout": values["input_layout"] or values["model_layout"]}


def _check_preprocess_is_unneeded(values: dict[str, Any]) -> None:
    """nncase ignores these fields. 1.x then reads the pixels as floats, and can hang on the resulting ranges."""
    neutral = {
        "input_type": values["input_type"] in ("default", "float32"),
        "input_layout": values["input_layout"] == values["model_layout"],
        "mean": not any(values["mean"]),
        "std": set(values["std"]) <= {1},
    }
    ignored = [f"{name} = {values[name]!r}" for name in _NEED_PREPROCESS if not neutral.get(name, not values[name])]
    if values["input_range"] != [0, 1]:
        ignored.append(f"input_range = {values['input_range']}")
    if not ignored:
        return
    message = (
        f"{', '.join(ignored)} would be ignored without preprocess = True. Set that, or leave them out and give "
        "float32 samples that are already preprocessed"
    )
    if values["target"] == "k210":
        raise InputError(message)
    warnings.warn(message, OctileWarning, stacklevel=4)


def checked_fields(options: CompileOptions) -> dict[str, Any]:
    """Every field, in the form that the native module reads."""
    if not isinstance(options, CompileOptions):
        raise InputError(f"Compiler takes an octile.compat.nncase.CompileOptions, not {type(options)}")
    values, defaults = _read(options), _read(CompileOptions())
    if values["target"] not in TARGETS:
        raise InputError(f"octile does not support target = {values['target']!r}. Use 'k210' or 'k230'")
    for name, advice in _REFUSED.items():
        if values[name] != defaults[name]:
            raise InputError(f"octile does not support {name} = {values[name]!r}. {advice}; leave it out")
    is_2x = values["target"] == "k230"
    moves_outputs = values["output_layout"] not in ("", defaults["output_layout"], values["model_layout"])
    if moves_outputs and not is_2x:
        raise InputError("octile does not support output_layout = 'NHWC'. Outputs keep the model's; leave it out")
    values["outputs_to_nhwc"] = moves_outputs and values["preprocess"]
    if not values["preprocess"]:
        _check_preprocess_is_unneeded(values)
    if values["input_type"] not in ("default", "uint8", "float32"):
        raise InputError(f"octile does not support input_type = {values['input_type']!r}. Use 'uint8' or 'float32'")
    return values | {"input_type": "uint8" if values["input_type"] == "default" else values["input_type"]}


def with_quantization(values: dict[str, Any], options: PTQTensorOptions) -> dict[str, Any]:
    """Adds the fields that 2.x moved into PTQTensorOptions, and `method`."""
    defaults = PTQTensorOptions()
    for name, advice in _REFUSED_FOR_PTQ.items():
        if (value := getattr(options, name)) and value != getattr(defaults, name):
            raise InputError(f"octile does not support {name} = {value!r}. {advice}; leave it out")
    moved = {name: getattr(options, name) for name in ("quant_type", "w_quant_type", "dump_quant_error")}
    values = values | {name: type(values[name])(v) for name, v in moved.items() if v and v != getattr(defaults, name)}
    if values["target"] == "k230" and any(values[name] for name in ("dump_ir", "dump_asm", "dump_quant_error")):
        values["dump_dir"] = values["dump_dir"] or "tmp"  # the default of 2.x
    return values | {"method": _METHODS_OF_2X.get(options.calibrate_method, options.calibrate_method)}
