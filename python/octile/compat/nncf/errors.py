"""NNCF's errors. Each is also an `octile.InputError`."""

from octile import InputError


class ValidationError(InputError):
    """An argument is wrong, or an ignored scope matches nothing."""


class ParameterNotSupportedError(InputError):
    """octile has no such setting. The message names the nearest."""


class UnsupportedBackendError(InputError):
    """The model is not an `onnx.ModelProto`."""
