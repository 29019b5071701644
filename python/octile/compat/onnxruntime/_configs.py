"""The configurations that `quantize` takes, and `get_qdq_config`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from octile._arguments import Model
from octile.compat.onnxruntime import _models
from octile.compat.onnxruntime.calibrate import CalibrationDataReader
from octile.compat.onnxruntime.quant_utils import CalibrationMethod, QuantFormat, QuantType

_NEVER_QUANTIZED = {"Cast", "DequantizeLinear", "QuantizeLinear"}
_CALIBRATOR_KEYS = {
    "averaging_constant": "CalibMovingAverageConstant",
    "max_intermediate_outputs": "CalibMaxIntermediateOutputs",
    "moving_average": "CalibMovingAverage",
    "percentile": "CalibPercentile",
    "symmetric": "CalibTensorRangeSymmetric",
}


class QuantConfig:
    """Callers add to a configuration's lists and options, so None becomes an empty one."""

    def __post_init__(self) -> None:
        for name in ("op_types_to_quantize", "nodes_to_quantize", "nodes_to_exclude"):
            setattr(self, name, getattr(self, name) or [])
        self.extra_options: Mapping[str, Any] | None = self.extra_options or {}


@dataclass
class StaticQuantConfig(QuantConfig):
    """The arguments of `quantize_static`, for `quantize`."""

    calibration_data_reader: CalibrationDataReader
    calibrate_method: CalibrationMethod = CalibrationMethod.MinMax
    quant_format: QuantFormat = QuantFormat.QDQ
    activation_type: QuantType = QuantType.QInt8
    weight_type: QuantType = QuantType.QInt8
    op_types_to_quantize: Sequence[str] | None = None
    nodes_to_quantize: Sequence[str] | None = None
    nodes_to_exclude: Sequence[str] | None = None
    per_channel: bool = False
    reduce_range: bool = False
    use_external_data_format: bool = False
    calibration_providers: Sequence[Any] | None = None
    extra_options: Mapping[str, Any] | None = None


@dataclass
class DynamicQuantConfig(QuantConfig):
    """The arguments of `quantize_dynamic`, for `quantize`."""

    weight_type: QuantType = QuantType.QInt8
    op_types_to_quantize: Sequence[str] | None = None
    nodes_to_quantize: Sequence[str] | None = None
    nodes_to_exclude: Sequence[str] | None = None
    per_channel: bool = False
    reduce_range: bool = False
    use_external_data_format: bool = False
    extra_options: Mapping[str, Any] | None = None


def get_qdq_config(
    model_input: Model,
    calibration_data_reader: CalibrationDataReader,
    calibrate_method: CalibrationMethod = CalibrationMethod.MinMax,
    calibrate_args: Mapping[str, Any] | None = None,
    activation_type: QuantType = QuantType.QUInt8,
    weight_type: QuantType = QuantType.QInt8,
    activation_symmetric: bool = False,
    weight_symmetric: bool | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    keep_removable_activations: bool = False,
    min_real_range: float | None = None,
    tensor_quant_overrides: Mapping[str, list[dict[str, Any]]] | None = None,
    calibration_providers: Sequence[Any] | None = None,
    op_types_to_quantize: Sequence[str] | None = None,
    nodes_to_exclude: Sequence[str] | Callable[[Any, Any], bool] | None = None,
    extra_options: Mapping[str, Any] | None = None,
) -> StaticQuantConfig:
    """A configuration that lists every operator of the model. `nodes_to_exclude` may be a test of (model, node)."""
    model = _models.load(model_input, weights=False)
    nodes = [node for node in model.graph.node if node.op_type in (op_types_to_quantize or [node.op_type])]
    if callable(nodes_to_exclude):
        nodes_to_exclude = [node.name for node in nodes if nodes_to_exclude(model, node)]
    excluded = set(nodes_to_exclude or ())
    present = {node.op_type for node in nodes if node.name not in excluded} - _NEVER_QUANTIZED
    options = {
        "ActivationSymmetric": activation_symmetric,
        "ForceQuantizeNoInputCheck": True,
        "MinimumRealRange": min_real_range,
        "QDQKeepRemovableActivations": keep_removable_activations,
        "TensorQuantOverrides": copy.deepcopy(dict(tensor_quant_overrides or {})),
        "WeightSymmetric": weight_symmetric,
        **{_CALIBRATOR_KEYS[key]: value for key, value in (calibrate_args or {}).items() if key in _CALIBRATOR_KEYS},
        **(extra_options or {}),
    }
    return StaticQuantConfig(
        calibration_data_reader,
        calibrate_method,
        activation_type=activation_type,
        weight_type=weight_type,
        op_types_to_quantize=op_types_to_quantize or sorted(present),
        nodes_to_exclude=sorted(excluded),
        per_channel=per_channel,
        reduce_range=reduce_range,
        use_external_data_format=any(each.data_location == each.EXTERNAL for each in model.graph.initializer),
        calibration_providers=calibration_providers,
        extra_options=options,
    )
