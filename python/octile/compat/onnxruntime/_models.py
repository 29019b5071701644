"""Loads and saves models, mostly with the onnx package, which `onnxruntime.quantization` needs too."""

from __future__ import annotations

import copy
import errno
import functools
import mmap
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from octile._arguments import Model, model_argument, path_argument
from octile._errors import InputError
from octile._options import PathLike
from octile._quantize import Result

Edit: TypeAlias = Callable[[Any], None]

# How an ONNX file spells the key that leads to a tensor's external data.
_LOCATION_KEY = b"\n\x08location"


def load(model: Model, weights: bool = True) -> Any:
    """A ModelProto of its own, unless it is one already and only the nodes are wanted."""
    import onnx

    if not weights and hasattr(model, "graph"):
        return model
    source = model_argument(model)
    try:
        if isinstance(source, bytes):
            return onnx.load_model_from_string(source)
        return onnx.load(source, format="protobuf", load_external_data=weights)
    except Exception as error:  # protobuf's back ends each raise their own
        raise InputError(f"cannot read {source if isinstance(source, str) else 'the model'!r}: {error}") from error


def graphs_of(model: Any) -> Iterator[Any]:
    """The main graph, then the bodies."""
    pending = [model.graph]
    while pending:
        yield (graph := pending.pop())
        pending += [each.g for node in graph.node for each in node.attribute if each.HasField("g")]


def nodes_of(model: Any) -> list[Any]:
    return [node for graph in graphs_of(model) for node in graph.node]


def check_output(path: PathLike, what: str) -> Path:
    output = Path(path_argument(path, what))
    if (output.exists() and not output.is_file()) or not output.parent.is_dir():
        raise InputError(f"{what} must name a file in a folder that exists, not {str(output)!r}")
    return output


def _replace(written: Path, target: Path) -> None:
    """Follows a symbolic link and keeps the permissions, as `Result.save` does."""
    target = target.resolve()
    if target.is_file():
        shutil.copymode(target, written)
    try:
        os.replace(written, target)
    except OSError as error:
        if error.errno != errno.EXDEV:  # the link leads to another disk
            raise
        shutil.copyfile(written, target)


def _mark_as_external(model: Any, location: str, **placing: Any) -> None:
    """onnx refuses a location that exists in the working folder, wherever the model goes. So that is set afterwards."""
    import onnx

    onnx.external_data_helper.convert_model_to_external_data(model, **placing)
    if placing.get("all_tensors_to_one_file", True):
        for entry in (entry for g in graphs_of(model) for tensor in g.initializer for entry in tensor.external_data):
            if entry.key == "location":
                entry.value = location


def save_proto(model: Any, output: Path, external: bool, location: str | None = None, **placing: Any) -> None:
    """Nothing is replaced until all is written. `location` and `placing` are as for `onnx.save_model`."""
    import onnx

    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".octile-") as folder:
        written = Path(folder, output.name)
        if external:
            _mark_as_external(model, location := location or f"{output.name}.data", **placing)
            Path(folder, location).parent.mkdir(parents=True, exist_ok=True)
        onnx.save_model(model, written, format="protobuf")
        for file in sorted(filter(Path.is_file, Path(folder).rglob("*")), key=written.__eq__):
            target = output.parent / file.relative_to(folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            _replace(file, target)


def _is_self_contained(path: str) -> bool:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(_LOCATION_KEY) < 0


def save_copy(model: str | bytes, output: Path) -> None:
    """Parses the model only if its weights lie in other files, so that memory stays low."""
    try:
        if isinstance(model, bytes):
            output.write_bytes(model)
        elif output.exists() and output.samefile(model):
            return
        elif _is_self_contained(model):
            shutil.copyfile(model, output)
        else:
            save_proto(load(model), output, external=True)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot copy the model to {str(output)!r}: {error}") from error


def to_proto(result: Result, edits: Iterable[Edit]) -> tuple[Any, bool]:
    """The edited model, and whether it is too large for one file."""
    with tempfile.TemporaryDirectory(prefix="octile-") as folder:
        result.save(file := Path(folder, "model.onnx"))
        model, large = load(file), len(os.listdir(folder)) > 1
    for edit in edits:
        edit(model)
    return model, large


def save(result: Result, output: Path, external: bool, edits: list[Edit]) -> None:
    if not external and not edits:
        return result.save(output)
    model, large = to_proto(result, edits)
    if not result._native.is_float_model(str(output)):
        for file in (str(output), f"{output}.data") if external or large else (str(output),):
            result._native.check_not_input("the output", file)
    save_proto(model, output, external or large)


class QuantizedModel:
    """What a quantizer's `model` holds."""

    def __init__(self, result: Result, edits: list[Edit]) -> None:
        self.result = result
        self._edits = edits

    @functools.cached_property
    def model(self) -> Any:
        """An `onnx.ModelProto`. Changes to it are saved."""
        return to_proto(self.result, self._edits)[0]

    def save_model_to_file(self, output_path: PathLike, use_external_data_format: bool = False) -> None:
        output = check_output(output_path, "output_path")
        if "model" not in vars(self):
            return save(self.result, output, use_external_data_format, self._edits)
        model = copy.deepcopy(self.model) if use_external_data_format else self.model  # saving moves the weights out
        save_proto(model, output, use_external_data_format)
