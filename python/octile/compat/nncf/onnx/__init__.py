"""What NNCF keeps for its ONNX back end."""
