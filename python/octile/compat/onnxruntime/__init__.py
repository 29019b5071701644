"""Takes the place of `onnxruntime.quantization`. `docs/migrate-onnxruntime.md` says what differs."""

from octile.compat.onnxruntime.calibrate import (
    CalibraterBase,
    CalibrationDataReader,
    MinMaxCalibrater,
    create_calibrator,
)
from octile.compat.onnxruntime.matmul_nbits_quantizer import MatMulNBitsQuantizer
from octile.compat.onnxruntime.quant_utils import (
    CalibrationMethod,
    QuantFormat,
    QuantType,
    TensorData,
    TensorsData,
    write_calibration_table,
)
from octile.compat.onnxruntime.quantize import (
    DynamicQuantConfig,
    StaticQuantConfig,
    quantize,
    quantize_dynamic,
    quantize_static,
)
from octile.compat.onnxruntime.shape_inference import quant_pre_process

__all__ = [
    "CalibraterBase",
    "CalibrationDataReader",
    "CalibrationMethod",
    "DynamicQuantConfig",
    "MatMulNBitsQuantizer",
    "MinMaxCalibrater",
    "QuantFormat",
    "QuantType",
    "StaticQuantConfig",
    "TensorData",
    "TensorsData",
    "create_calibrator",
    "quant_pre_process",
    "quantize",
    "quantize_dynamic",
    "quantize_static",
    "write_calibration_table",
]
