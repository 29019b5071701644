"""NNCF's post-training calls for ONNX models: `from octile.compat import nncf`. See `docs/migrate-nncf.md`."""

from octile.compat.nncf._log import disable_logging, nncf_logger, set_log_level
from octile.compat.nncf._quantize import quantize, quantize_with_accuracy_control
from octile.compat.nncf._weights import compress_weights
from octile.compat.nncf.data import Dataset
from octile.compat.nncf.errors import ParameterNotSupportedError, UnsupportedBackendError, ValidationError
from octile.compat.nncf.parameters import (
    BackupMode,
    CompressionFormat,
    CompressWeightsMode,
    DropType,
    ModelType,
    QuantizationMode,
    QuantizationPreset,
    SensitivityMetric,
    TargetDevice,
)
from octile.compat.nncf.quantization.advanced_parameters import (
    AdvancedAccuracyRestorerParameters,
    AdvancedAWQParameters,
    AdvancedBiasCorrectionParameters,
    AdvancedCompressionParameters,
    AdvancedGPTQParameters,
    AdvancedQuantizationParameters,
    AdvancedScaleEstimationParameters,
    AdvancedSmoothQuantParameters,
    GroupSizeFallbackMode,
    OverflowFix,
)
from octile.compat.nncf.scopes import IgnoredScope, Subgraph

__all__ = [
    "AdvancedAWQParameters",
    "AdvancedAccuracyRestorerParameters",
    "AdvancedBiasCorrectionParameters",
    "AdvancedCompressionParameters",
    "AdvancedGPTQParameters",
    "AdvancedQuantizationParameters",
    "AdvancedScaleEstimationParameters",
    "AdvancedSmoothQuantParameters",
    "BackupMode",
    "CompressWeightsMode",
    "CompressionFormat",
    "Dataset",
    "DropType",
    "GroupSizeFallbackMode",
    "IgnoredScope",
    "ModelType",
    "OverflowFix",
    "ParameterNotSupportedError",
    "QuantizationMode",
    "QuantizationPreset",
    "SensitivityMetric",
    "Subgraph",
    "TargetDevice",
    "UnsupportedBackendError",
    "ValidationError",
    "compress_weights",
    "disable_logging",
    "nncf_logger",
    "quantize",
    "quantize_with_accuracy_control",
    "set_log_level",
]
