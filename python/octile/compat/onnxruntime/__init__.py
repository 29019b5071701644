"""Takes the place of `onnxruntime.quantization`. `docs/migrate-onnxruntime.md` says what differs."""

from octile.compat.onnxruntime.calibrate import (
    CalibraterBase,
    CalibrationDataReader,
    MinMaxCalibrater,
    create_calibrator,
    load_tensors_data,
    save_tensors_data,
)
from octile.compat.onnxruntime.matmul_nbits_quantizer import MatMulNBitsQuantizer
from octile.compat.onnxruntime.qdq_quantizer import QDQQuantizer
from octile.compat.onnxruntime.quant_utils import (
    CalibrationMethod,
    QuantFormat,
    QuantizationMode,
    QuantType,
    TensorData,
    TensorsData,
    write_calibration_table,
)
from octile.compat.onnxruntime.quantize import (
    DynamicQuantConfig,
    StaticQuantConfig,
    get_qdq_config,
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
    "QDQQuantizer",
    "QuantFormat",
    "QuantType",
    "QuantizationMode",
    "StaticQuantConfig",
    "TensorData",
    "TensorsData",
    "create_calibrator",
    "get_qdq_config",
    "load_tensors_data",
    "quant_pre_process",
    "quantize",
    "quantize_dynamic",
    "quantize_static",
    "save_tensors_data",
    "write_calibration_table",
]
