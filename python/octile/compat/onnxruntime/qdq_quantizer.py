"""The class behind the QDQ format, which takes ranges that were calibrated before."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec

from octile._arguments import Model
from octile.compat.onnxruntime._quantizer import Quantizer, request_from_ranges
from octile.compat.onnxruntime._translate import Arguments
from octile.compat.onnxruntime.quant_utils import QuantFormat, QuantType, TensorsData

_Parameters = ParamSpec("_Parameters")


def _also_with_mode(constructor: Callable[_Parameters, None]) -> Callable[_Parameters, None]:
    """Before ONNX Runtime 1.18, `mode` and `static` followed `reduce_range`. Neither had a say."""

    @functools.wraps(constructor)
    def construct(*arguments: Any, **keywords: Any) -> None:
        if len(arguments) > 5 and type(arguments[4]).__name__ == "QuantizationMode":
            arguments = arguments[:4] + arguments[6:]
        constructor(*arguments, **{key: value for key, value in keywords.items() if key not in ("mode", "static")})

    return construct


class QDQQuantizer(Quantizer):
    @_also_with_mode
    def __init__(
        self,
        model: Model,
        per_channel: bool,
        reduce_range: bool,
        weight_qType: QuantType,
        activation_qType: QuantType,
        tensors_range: TensorsData,
        nodes_to_quantize: Sequence[str] | None,
        nodes_to_exclude: Sequence[str] | None,
        op_types_to_quantize: Sequence[str] | None,
        extra_options: Mapping[str, Any] | None = None,
    ) -> None:
        scope = (op_types_to_quantize, nodes_to_quantize, nodes_to_exclude)
        arguments = Arguments(model, weight_qType, per_channel, reduce_range, *scope, extra_options)
        super().__init__(
            request_from_ranges(arguments, activation_qType, QuantFormat.QDQ, tensors_range), tensors_range
        )
