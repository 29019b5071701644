"""The class behind `quantize_dynamic` and the QOperator format, which Optimum uses directly."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from octile._arguments import Model
from octile.compat.onnxruntime._checks import member, refuse
from octile.compat.onnxruntime._quantizer import Quantizer, request_from_ranges
from octile.compat.onnxruntime._translate import Arguments, dynamic_request
from octile.compat.onnxruntime.quant_utils import QuantFormat, QuantizationMode, QuantType, TensorsData


class ONNXQuantizer(Quantizer):
    def __init__(
        self,
        model: Model,
        per_channel: bool,
        reduce_range: bool,
        mode: QuantizationMode,
        static: bool,
        weight_qType: QuantType,
        activation_qType: QuantType,
        tensors_range: TensorsData | None,
        nodes_to_quantize: Sequence[str] | None,
        nodes_to_exclude: Sequence[str] | None,
        op_types_to_quantize: Sequence[str] | None,
        extra_options: Mapping[str, Any] | None = None,
    ) -> None:
        if (member(QuantizationMode, mode, "mode") == QuantizationMode.QLinearOps) != bool(static):
            refuse(
                "mode", f"{mode} with static={static}", "QLinearOps is for static ranges, and IntegerOps for dynamic"
            )
        if not static and member(QuantType, activation_qType, "activation_qType") != QuantType.QUInt8:
            refuse("activation_qType", activation_qType, "ranges that are found at run time need QUInt8")
        scope = (op_types_to_quantize, nodes_to_quantize, nodes_to_exclude)
        arguments = Arguments(model, weight_qType, per_channel, reduce_range, *scope, extra_options)
        if static:
            request = request_from_ranges(arguments, activation_qType, QuantFormat.QOperator, tensors_range)
            super().__init__(request, tensors_range)
        else:
            super().__init__(dynamic_request(arguments), None)
