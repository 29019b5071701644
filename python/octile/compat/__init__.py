"""Other quantizers' calls, carried out by octile: `nncf`, `nncase` and `onnxruntime`.

Each is imported only when asked for, as in `from octile.compat import nncf`.
"""
