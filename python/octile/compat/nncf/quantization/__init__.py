"""What NNCF keeps below `nncf.quantization`."""

import importlib
from typing import Any

__all__ = ["QuantizationPreset", "compress_weights", "quantize", "quantize_with_accuracy_control"]


def __getattr__(name: str) -> Any:
    """The calls import the parameter classes below this package, so they are fetched late."""
    if name not in __all__:
        raise AttributeError(f"{__name__} has no {name}")
    return getattr(importlib.import_module("octile.compat.nncf"), name)
