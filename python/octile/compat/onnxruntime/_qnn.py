"""`get_qnn_qdq_config`."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from octile._arguments import Model
from octile.compat.onnxruntime import _models
from octile.compat.onnxruntime._checks import member
from octile.compat.onnxruntime._configs import StaticQuantConfig, get_qdq_config
from octile.compat.onnxruntime.calibrate import CalibrationDataReader
from octile.compat.onnxruntime.quant_utils import CalibrationMethod, QuantType

# The NPU wants quantizers around every operator, and can rescale the inputs of each.
_TARGET = {
    "based_on": "npu",
    "name": "qnn",
    "operators": {
        "Add Sub Mul Div Max Min Sum Pow Sqrt Exp Log Sin Cos LogSoftmax LpNormalization": {"role": "compute"},
        "LayerNormalization": {"role": "compute"},
    },
}
_LEAST_RANGE = 1e-4
# The scale and zero point that the NPU demands of these 16-bit outputs.
_FIXED_OUTPUTS = {
    ("Sigmoid", QuantType.QUInt16): (2**-16, 0),
    ("Sigmoid", QuantType.QInt16): (2**-15, 0),
    ("Tanh", QuantType.QUInt16): (2**-15, 2**15),
    ("Tanh", QuantType.QInt16): (2**-15, 0),
}


def get_qnn_qdq_config(
    model_input: Model,
    calibration_data_reader: CalibrationDataReader,
    calibrate_method: CalibrationMethod = CalibrationMethod.MinMax,
    activation_type: QuantType = QuantType.QUInt8,
    weight_type: QuantType = QuantType.QUInt8,
    per_channel: bool = False,
    init_overrides: Mapping[str, list[dict[str, Any]]] | None = None,
    add_qtype_converts: bool = True,
    activation_symmetric: bool = False,
    weight_symmetric: bool | None = None,
    keep_removable_activations: bool = False,
    stride: int | None = None,
    calibration_providers: Sequence[Any] | None = None,
    op_types_to_quantize: Sequence[str] | None = None,
    nodes_to_exclude: Sequence[str] | None = None,
) -> StaticQuantConfig:
    """A configuration for a fully integer Q/DQ graph. `add_qtype_converts` concerns mixed types, which are refused."""
    model = _models.load(model_input, weights=False)
    kind = member(QuantType, activation_type, "activation_type")
    weights = {each.name for each in model.graph.initializer}
    overrides: dict[str, list[dict[str, Any]]] = {}
    for node in model.graph.node:
        if fixed := _FIXED_OUTPUTS.get((node.op_type, kind)):
            overrides[node.output[0]] = [{"scale": fixed[0], "zero_point": fixed[1]}]
        elif per_channel and node.op_type == "MatMul" and node.input[1] in weights:
            overrides[node.input[1]] = [{"quant_type": weight_type}]  # which leaves it one scale
    return get_qdq_config(
        model,
        calibration_data_reader,
        calibrate_method,
        activation_type=activation_type,
        weight_type=weight_type,
        activation_symmetric=activation_symmetric,
        weight_symmetric=weight_symmetric,
        per_channel=per_channel,
        keep_removable_activations=keep_removable_activations,
        min_real_range=_LEAST_RANGE,
        tensor_quant_overrides={**overrides, **(init_overrides or {})},
        calibration_providers=calibration_providers,
        op_types_to_quantize=op_types_to_quantize,
        nodes_to_exclude=nodes_to_exclude,
        extra_options={"CalibStridedMinMax": stride, "octile": {"target": copy.deepcopy(_TARGET)}},
    )
