"""Other quantizers' calls, carried out by octile: `nncf`, `nncase` and `onnxruntime`.

Each is imported only when asked for, as in `from octile.compat import nncf`. `install()` switches the callers whose
imports cannot be changed.
"""

from octile.compat._install import install

__all__ = ["install"]
