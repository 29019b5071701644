"""Weight-only quantization in blocks, by octile's modes `weights4` and `weights8`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from octile._arguments import Model
from octile._errors import InputError
from octile._scopes import Override
from octile.compat.onnxruntime import _edits
from octile.compat.onnxruntime._checks import member, names, refuse
from octile.compat.onnxruntime._feeds import feeds_of
from octile.compat.onnxruntime._models import QuantizedModel
from octile.compat.onnxruntime._request import Request
from octile.compat.onnxruntime.calibrate import CalibrationDataReader
from octile.compat.onnxruntime.quant_utils import QuantFormat

_Axes = tuple[tuple[str, int], ...]
_AXES = {"MatMul": 0, "Gather": 1}
_OWN_ROUNDING = "octile tunes its rounding itself; leave it out"
# The settings of which octile has one value: that value, and the remedy for another.
_FIXED: dict[str, tuple[object, str]] = {
    "channel_wised_quantize": (False, "use a block_size of at most 256"),
    "ratios": (None, "octile searches for each block's scale; leave it out"),
    "customized_weight_config": (None, "call octile.quantize with overrides or max_bits"),
    "percdamp": (0.01, _OWN_ROUNDING),
    "actorder": (False, _OWN_ROUNDING),
    "mse": (False, _OWN_ROUNDING),
    "perchannel": (True, _OWN_ROUNDING),
}


class WeightOnlyQuantConfig:
    algorithm: ClassVar[str]


@dataclass
class DefaultWeightOnlyQuantConfig(WeightOnlyQuantConfig):
    algorithm: ClassVar[str] = "DEFAULT"
    block_size: int = 128
    is_symmetric: bool = False
    accuracy_level: int | None = None
    quant_format: QuantFormat = QuantFormat.QOperator
    op_types_to_quantize: Sequence[str] | None = None
    quant_axes: _Axes | None = None
    bits: int = 4
    channel_wised_quantize: bool = False


@dataclass
class RTNWeightOnlyQuantConfig(WeightOnlyQuantConfig):
    algorithm: ClassVar[str] = "RTN"
    ratios: Any = None
    quant_format: QuantFormat = QuantFormat.QOperator
    op_types_to_quantize: Sequence[str] | None = None
    customized_weight_config: dict[str, Any] | None = None


@dataclass
class GPTQWeightOnlyQuantConfig(WeightOnlyQuantConfig):
    """Rounds with error compensation, from the reader's samples. Its `block_size` is not that of the scales."""

    algorithm: ClassVar[str] = "GPTQ"
    calibration_data_reader: CalibrationDataReader | None = None
    percdamp: float = 0.01
    block_size: int = 128
    actorder: bool = False
    mse: bool = False
    perchannel: bool = True
    quant_format: QuantFormat = QuantFormat.QOperator
    op_types_to_quantize: Sequence[str] | None = None


class MatMulNBitsQuantizer:
    """Call `process()`, then `model.save_model_to_file(path)`. A path as the model takes the least memory."""

    def __init__(
        self,
        model: Model,
        bits: int = 4,
        block_size: int = 128,
        is_symmetric: bool = False,
        accuracy_level: int | None = None,
        nodes_to_exclude: Sequence[str] | None = None,
        nodes_to_include: Sequence[str] | None = None,
        quant_format: QuantFormat = QuantFormat.QOperator,
        op_types_to_quantize: Sequence[str] | None = None,
        quant_axes: _Axes | None = None,
        channel_wised_quantize: bool = False,
        algo_config: Any = None,
    ) -> None:
        own = DefaultWeightOnlyQuantConfig(
            block_size,
            is_symmetric,
            accuracy_level,
            quant_format,
            op_types_to_quantize,
            quant_axes,
            bits,
            channel_wised_quantize,
        )
        settings = _settings(own, algo_config)
        self._reader = settings.get("calibration_data_reader")
        request = self._request = Request(model, None)
        types = names(settings["op_types_to_quantize"]) or ["MatMul"]
        chosen = request.nodes.matching(types) | request.nodes.named(nodes_to_include, "nodes_to_include")
        chosen -= request.nodes.named(nodes_to_exclude, "nodes_to_exclude")
        chosen &= request.nodes.matching(["MatMul", "Gemm", "Gather"])
        request.keep_to(chosen, forced=True)
        request.options["mode"] = precision = f"weights{settings['bits']}"
        request.options["samples"] = None if self._reader is None else "all"
        as_qdq = settings["quant_format"] == QuantFormat.QDQ
        if chosen:
            request.options["block_size"] = settings["block_size"]
            request.options["symmetric_weights"] = bool(settings["is_symmetric"])
            request.options["float32_scales"] = not as_qdq
        if precision == "weights4" and (tables := chosen & request.nodes.tables):
            request.options["overrides"] = [Override(sorted(tables), precision="weights4")]
        if as_qdq:
            request.target["runtime"] = "other"  # which gets only standard operators
        elif settings["accuracy_level"] is not None:
            request.edits.append(functools.partial(_edits.set_accuracy_level, int(settings["accuracy_level"])))
        self._quantized: QuantizedModel | None = None

    def process(self) -> None:
        result = self._request.run(None if self._reader is None else feeds_of(self._reader))
        self._quantized = QuantizedModel(result, self._request.edits)

    @property
    def model(self) -> QuantizedModel:
        if self._quantized is None:
            raise InputError("there is no quantized model yet; call process() first")
        return self._quantized


def _settings(own: DefaultWeightOnlyQuantConfig, config: Any) -> dict[str, Any]:
    """As in ONNX Runtime, a configuration's fields take the place of the quantizer's arguments."""
    algorithm = "DEFAULT" if config is None else getattr(config, "algorithm", type(config).__name__)
    if algorithm not in ("DEFAULT", "RTN", "GPTQ"):
        refuse("algo_config", algorithm, "the default searches for scales, and GPTQWeightOnlyQuantConfig uses data")
    settings = vars(own) | ({} if config is None else vars(config))
    if algorithm == "GPTQ":
        if settings["calibration_data_reader"] is None:
            raise InputError("GPTQWeightOnlyQuantConfig needs a calibration_data_reader")
        settings["block_size"] = own.block_size  # GPTQ's own only batches its updates
    for name, (usual, remedy) in _FIXED.items():
        if settings.get(name, usual) != usual and (settings[name] or usual):
            refuse(name, settings[name], remedy)
    if settings["bits"] not in (4, 8):
        refuse("bits", settings["bits"], "use 4 or 8")
    if not dict(settings["quant_axes"] or ()).items() <= _AXES.items():
        refuse("quant_axes", settings["quant_axes"], "blocks run along MatMul's axis 0 and Gather's axis 1")
    settings["quant_format"] = member(QuantFormat, settings["quant_format"], "quant_format")
    return settings
