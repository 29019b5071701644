"""Compares a Q/DQ model's tensors with the float model's. What only runs or scores is ONNX Runtime's own."""

from onnxruntime.quantization.qdq_loss_debug import (
    collect_activations,
    compute_activation_error,
    compute_signal_to_quantization_noice_ratio,
    compute_weight_error,
)

from octile.compat.onnxruntime._debug import (
    create_activation_matching,
    create_weight_matching,
    modify_model_output_intermediate_tensors,
)

__all__ = [
    "collect_activations",
    "compute_activation_error",
    "compute_signal_to_quantization_noice_ratio",
    "compute_weight_error",
    "create_activation_matching",
    "create_weight_matching",
    "modify_model_output_intermediate_tensors",
]
