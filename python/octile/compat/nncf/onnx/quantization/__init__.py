"""The settings of NNCF's ONNX back end."""
