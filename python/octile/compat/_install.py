"""Puts the drop-ins in the place of the real libraries' quantizing calls, for this process."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from octile._errors import InputError

_ORT = "onnxruntime.quantization"
# For each module of a real library: the module below `octile.compat` that serves it, and the names that it replaces.
_REPLACED = {
    f"{_ORT}.calibrate": (
        "onnxruntime.calibrate",
        "EntropyCalibrater MinMaxCalibrater PercentileCalibrater create_calibrator save_tensors_data",
    ),
    f"{_ORT}.execution_providers.qnn.quant_config": ("onnxruntime._qnn", "get_qnn_qdq_config"),
    f"{_ORT}.matmul_4bits_quantizer": ("onnxruntime.matmul_4bits_quantizer", "MatMul4BitsQuantizer"),
    f"{_ORT}.matmul_nbits_quantizer": ("onnxruntime.matmul_nbits_quantizer", "MatMulNBitsQuantizer"),
    f"{_ORT}.onnx_quantizer": ("onnxruntime.onnx_quantizer", "ONNXQuantizer"),
    f"{_ORT}.qdq_loss_debug": (
        "onnxruntime._debug",
        "create_activation_matching create_weight_matching modify_model_output_intermediate_tensors",
    ),
    f"{_ORT}.qdq_quantizer": ("onnxruntime.qdq_quantizer", "QDQQuantizer"),
    f"{_ORT}.quant_utils": ("onnxruntime.quant_utils", "write_calibration_table"),
    f"{_ORT}.quantize": ("onnxruntime.quantize", "quantize quantize_dynamic quantize_static"),
    "nncase": ("nncase", "CompileOptions Compiler ImportOptions PTQTensorOptions"),
    "nncf.errors": ("nncf", "ParameterNotSupportedError UnsupportedBackendError UnsupportedModelError ValidationError"),
    "nncf.quantization.quantize_model": ("nncf", "compress_weights quantize quantize_with_accuracy_control"),
}
_LIBRARIES = ("nncase", "nncf", "onnxruntime")


def _replace_in(module: ModuleType) -> dict[int, tuple[object, object]]:
    """Returns each original with its replacement, by the original's identity."""
    source, names = _REPLACED[module.__name__]
    ours = importlib.import_module(f"octile.compat.{source}")
    pairs = {name: (getattr(module, name), getattr(ours, name)) for name in names.split() if hasattr(module, name)}
    for name, (_, replacement) in pairs.items():
        setattr(module, name, replacement)
    return {id(pair[0]): pair for pair in pairs.values()}


class _Replacing(importlib.abc.Loader):
    """Runs a real module, then replaces its calls before any other module can take them."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _replace_in(module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)


class _Alias(importlib.abc.Loader):
    """Serves a library that is not installed."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"octile.compat.{module.__name__}")


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self) -> None:
        self.libraries: set[str] = set()
        self.absent: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        library = name.partition(".")[0]
        if library in self.absent:
            ours = importlib.util.find_spec(f"octile.compat.{name}")
            return None if ours is None else importlib.machinery.ModuleSpec(name, _Alias())
        if library not in self.libraries or name not in _REPLACED:
            return None
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec(name, path, target)) is not None:
                spec.loader = _Replacing(spec.loader)
                return spec
        return None


_finder = _Finder()


def install(*libraries: str) -> None:
    """Makes all code in this process quantize with octile when it calls ONNX Runtime, NNCF or nncase.

    Only the calls that quantize or calibrate are replaced, also in the modules that have imported them already. The
    rest of each library stays its own. If NNCF or nncase is not installed, its name imports the drop-in.

    Args:
        *libraries: Any of "onnxruntime", "nncf" and "nncase". Without any, all three.
    """
    if unknown := [name for name in libraries if name not in _LIBRARIES]:
        raise InputError(f"install takes {', '.join(map(repr, _LIBRARIES))}, not {unknown[0]!r}")
    added = set(libraries or _LIBRARIES) - _finder.libraries
    _finder.absent |= {name for name in added if name not in sys.modules and importlib.util.find_spec(name) is None}
    _finder.libraries |= added
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)

    replaced: dict[int, tuple[object, object]] = {}
    for name in _REPLACED:
        if name.partition(".")[0] in added and name in sys.modules:
            replaced |= _replace_in(sys.modules[name])
    for module in list(sys.modules.values()) if replaced else ():
        namespace = vars(module) if isinstance(module, ModuleType) else {}
        namespace.update({key: replaced[id(value)][1] for key, value in namespace.items() if id(value) in replaced})
