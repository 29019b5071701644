"""nncase 1.x's compiler calls for ONNX models: `from octile.compat import nncase`. See `docs/migrate-nncase.md`."""

from typing import TYPE_CHECKING

from octile.compat.nncase._compiler import Compiler
from octile.compat.nncase._options import CompileOptions, ImportOptions, PTQTensorOptions

__all__ = ["CompileOptions", "Compiler", "ImportOptions", "PTQTensorOptions"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        advice = ""
        if name in ("Simulator", "RuntimeTensor", "GraphEvaluator", "DumpRangeTensorOptions"):
            advice = ". Compiler.report has the simulator's verdict; to run the kmodel yourself, use nncase itself"
        raise AttributeError(f"{__name__} has no {name}{advice}")
