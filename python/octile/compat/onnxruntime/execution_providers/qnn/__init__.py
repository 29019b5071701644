"""For Qualcomm's NPUs. `qnn_preprocess_model` only rewrites a float model, so it is ONNX Runtime's own."""

from onnxruntime.quantization.execution_providers.qnn.preprocess import qnn_preprocess_model

from octile.compat.onnxruntime._qnn import get_qnn_qdq_config

__all__ = ["get_qnn_qdq_config", "qnn_preprocess_model"]
