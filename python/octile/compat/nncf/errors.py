"""NNCF's errors. Each is also an `octile.InputError`."""

from octile import InputError


class ValidationError(InputError):
    """An argument is wrong, or an ignored scope matches nothing."""


class ParameterNotSupportedError(InputError):
    """octile has no such setting. The message names the nearest."""


class UnsupportedBackendError(InputError):
    """The model is of a framework that the call does not take."""


class UnsupportedModelError(UnsupportedBackendError):
    """An `openvino.Model` cannot be written as ONNX."""


# Scripts name the rest in their `except` clauses. octile raises one of those above in their place.
class BufferFullError(InputError): ...


class InstallationError(InputError): ...


class InternalError(InputError): ...


class InvalidCollectorTypeError(InputError): ...


class InvalidGroupSizeError(InputError): ...


class InvalidPathError(InputError): ...


class InvalidQuantizerGroupError(InputError): ...


class ModuleNotFoundError(InputError): ...


class StatisticsCacheError(InputError): ...


class UnknownDatasetError(InputError): ...


class UnsupportedDatasetError(InputError): ...


class UnsupportedVersionError(InputError): ...
