"""nncase's compiler calls for ONNX models: `from octile.compat import nncase`. See `docs/migrate-nncase.md`."""

import importlib
import importlib.machinery
from typing import TYPE_CHECKING

from octile.compat.nncase._compiler import Compiler
from octile.compat.nncase._options import TARGETS, CompileOptions, ImportOptions, PTQTensorOptions

__all__ = ["CompileOptions", "Compiler", "ImportOptions", "PTQTensorOptions", "check_target"]


def check_target(target: str) -> bool:
    return target in TARGETS


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """What only runs a kmodel is nncase's own, if this Python has it."""
        runs_kmodels = name in ("RuntimeTensor", "Simulator", "TensorDesc")
        if runs_kmodels and importlib.machinery.PathFinder.find_spec("nncase"):
            return getattr(importlib.import_module("nncase"), name)
        advice = ""
        if runs_kmodels or name in ("GraphEvaluator", "DumpRangeTensorOptions"):
            advice = ". Compiler.report has the simulator's verdict; to run the kmodel yourself, use nncase itself"
        raise AttributeError(f"{__name__} has no {name}{advice}")
