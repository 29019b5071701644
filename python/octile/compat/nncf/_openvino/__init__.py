"""Lets `quantize` take and return an `openvino.Model`, by way of ONNX."""
