"""The names that `matmul_nbits_quantizer` had before ONNX Runtime 1.22."""

from __future__ import annotations

from typing import Any

from octile._arguments import Model
from octile.compat.onnxruntime.matmul_nbits_quantizer import (
    DefaultWeightOnlyQuantConfig,
    GPTQWeightOnlyQuantConfig,
    MatMulNBitsQuantizer,
    RTNWeightOnlyQuantConfig,
    WeightOnlyQuantConfig,
)

__all__ = [
    "DefaultWeightOnlyQuantConfig",
    "GPTQWeightOnlyQuantConfig",
    "MatMul4BitsQuantizer",
    "RTNWeightOnlyQuantConfig",
    "WeightOnlyQuantConfig",
]


class MatMul4BitsQuantizer(MatMulNBitsQuantizer):
    def __init__(self, model: Model, *arguments: Any, **keywords: Any) -> None:
        super().__init__(model, 4, *arguments, **keywords)
