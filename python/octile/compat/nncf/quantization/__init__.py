"""The parameter classes that NNCF keeps below `nncf.quantization`."""
