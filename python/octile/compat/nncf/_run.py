"""What every call shares: checking arguments, handing the model and the data to octile, and taking the result back."""

from __future__ import annotations

import dataclasses
import itertools
import logging
import tempfile
from collections.abc import Iterator, Mapping
from enum import Enum
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import onnx

import octile
from octile.compat.nncf._log import nncf_logger
from octile.compat.nncf.data import Dataset
from octile.compat.nncf.errors import ParameterNotSupportedError, UnsupportedBackendError, ValidationError

_Enum = TypeVar("_Enum", bound=Enum)
_Value = TypeVar("_Value")

_HOW_TO_EXPORT = {
    "openvino": "Pass onnx.load() of the file that it was converted from, then give the result to "
    "openvino.convert_model",
    "torch": "Export it with torch.onnx.export(model, example, 'model.onnx'), and pass onnx.load('model.onnx')",
}


def refuse(name: str, value: object, nearest: str) -> NoReturn:
    raise ParameterNotSupportedError(f"octile does not support {name}={value}. {nearest}")


def refuse_changed(name: str, parameters: Any, nearest: Mapping[str, str]) -> None:
    """Refuses the first of the fields named in `nearest` that does not have its default."""
    defaults = type(parameters)()
    for field, advice in nearest.items():
        if getattr(parameters, field) != getattr(defaults, field):
            refuse(f"{name}.{field}", getattr(parameters, field), advice)


def fields_of(parameters: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(parameters)]


def member(name: str, kind: type[_Enum], value: object) -> _Enum:
    """Takes a member, its value, or the same member of NNCF's own enumeration."""
    try:
        return kind(getattr(value, "value", value))
    except ValueError:
        raise ValidationError(f"{name} must be one of {', '.join(map(repr, kind))}, not {value!r}") from None


def instance(name: str, kind: type[_Value], value: object) -> _Value:
    """None means the defaults."""
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise ValidationError(f"{name} must be a {kind.__module__}.{kind.__name__}, not {type(value)}")
    return value


def check_model(model: object) -> None:
    if isinstance(model, onnx.ModelProto):
        return
    packages = [kind.__module__.partition(".")[0] for kind in type(model).__mro__]
    advice = next((_HOW_TO_EXPORT[each] for each in packages if each in _HOW_TO_EXPORT), "Pass onnx.load(path)")
    raise UnsupportedBackendError(f"the model must be an onnx.ModelProto, not {type(model).__name__}. {advice}")


def check_dataset(name: str, dataset: object) -> None:
    if not hasattr(dataset, "get_inference_data"):
        raise ValidationError(f"{name} must be an nncf.Dataset, not {type(dataset).__name__}. Wrap it in one")


class Subset:
    """The first items of a dataset, each a feed."""

    def __init__(self, name: str, dataset: Dataset, size: int) -> None:
        check_dataset(name, dataset)
        if not hasattr(size, "__index__") or size < 1:
            raise ValidationError(f"subset_size must be a whole number of at least 1, not {size!r}")
        self._dataset = dataset
        self._size = int(size)

    def __iter__(self) -> Iterator[Any]:
        return itertools.islice(self._dataset.get_inference_data(), self._size)

    def __len__(self) -> int:
        if (length := self._dataset.get_length()) is None:
            raise TypeError("the dataset has no length")
        return min(length, self._size)


def _write(model: onnx.ModelProto, path: Path, external_data_dir: str | None) -> None:
    """octile maps a file's weights, where it would have to copy those of a serialised model."""
    external = [tensor.name for tensor in model.graph.initializer if tensor.data_location == tensor.EXTERNAL]
    if external and external_data_dir is None:
        raise ValidationError(
            f"the weight {external[0]!r} is in an external file. Load the model with its data, or name the folder as "
            "backend_params['external_data_dir']"
        )
    if not external and _fits_in_one_file(model):
        path.write_bytes(model.SerializeToString())
        return
    copy = onnx.ModelProto()  # saving would strip the caller's model of its weights
    copy.CopyFrom(model)
    if external_data_dir is not None:
        onnx.load_external_data_for_model(copy, str(external_data_dir))
    onnx.save(copy, path, save_as_external_data=True, location="weights")


def _fits_in_one_file(model: onnx.ModelProto) -> bool:
    try:
        return bool(model.ByteSize() < onnx.checker.MAXIMUM_PROTOBUF)
    except Exception:  # protobuf's back ends each raise their own
        return False


def run(
    model: onnx.ModelProto, data: Subset | None, options: Mapping[str, Any], backend_params: Mapping[str, Any]
) -> onnx.ModelProto:
    """`backend_params` may hold NNCF's two keys for ONNX, and any keyword of `octile.quantize`."""
    extra = dict(backend_params)
    if not extra.pop("compress_weights", True):
        refuse("backend_params['compress_weights']", False, "Weights are always stored as integers; leave it out")
    external_data_dir = extra.pop("external_data_dir", None)
    keywords: dict[str, Any] = {"target": "openvino", **options}
    if data is not None:
        keywords["samples"] = "all"
    if not nncf_logger.isEnabledFor(logging.INFO):
        keywords["progress"] = False
    for name in ("exclude", "without"):
        if name in extra:
            more = extra.pop(name)
            keywords[name] = [*keywords.get(name, ()), *(more if isinstance(more, list | tuple | set) else [more])]
    with tempfile.TemporaryDirectory(prefix="octile-", ignore_cleanup_errors=True) as folder:
        source, output = Path(folder, "model.onnx"), Path(folder, "quantized.onnx")
        _write(model, source, external_data_dir)
        result = octile.quantize(source, data, **(keywords | extra))
        result.save(output)
        nncf_logger.info("%s", result.report)
        del result
        return onnx.load(output)
