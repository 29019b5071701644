"""The operators that each mode takes by default. Callers read only the keys, so these are ONNX Runtime's own tables."""

from onnxruntime.quantization.registry import CommonOpsRegistry, IntegerOpsRegistry, QDQRegistry, QLinearOpsRegistry

__all__ = ["CommonOpsRegistry", "IntegerOpsRegistry", "QDQRegistry", "QLinearOpsRegistry"]
