"""The few things that need the onnx package, which `onnxruntime.quantization` needs too."""

from __future__ import annotations

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from octile._arguments import Model, model_argument, path_argument
from octile._errors import InputError
from octile._options import PathLike
from octile._quantize import Result

Edit: TypeAlias = Callable[[Any], None]

# Where each operator takes its weights' codes and their zero points.
_WEIGHT_INPUTS = {
    "DequantizeLinear": [(0, 2)],
    "DynamicQuantizeLSTM": [(1, 9), (2, 11)],
    "MatMulInteger": [(1, 3)],
    "MatMulIntegerToFloat": [(1, 5)],
    "QGemm": [(3, 5)],
    "QLinearConv": [(3, 5)],
    "QLinearMatMul": [(3, 5)],
    "QLinearAdd": [(0, 2), (3, 5)],
    "QLinearMul": [(0, 2), (3, 5)],
}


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


def make_weights_unsigned(model: Any) -> None:
    """Adds 128 to int8 weights and to their zero points, which leaves their meaning as it is."""
    from onnx import TensorProto, numpy_helper

    nodes = nodes_of(model)
    signed = {each.name: each for g in graphs_of(model) for each in g.initializer if each.data_type == TensorProto.INT8}
    transposed = {node.output[0]: node.input[0] for node in nodes if node.op_type == "Transpose"}
    chosen: set[str] = set()
    others: set[str] = set()
    for node in nodes:
        inputs = [transposed.get(name, name) for name in node.input]
        pairs = [pair for pair in _WEIGHT_INPUTS.get(node.op_type, ()) if pair[1] < len(inputs)]
        places = {place for pair in pairs if all(inputs[each] in signed for each in pair) for place in pair}
        chosen.update(inputs[place] for place in places)
        if node.op_type != "Transpose":
            others.update(name for place, name in enumerate(inputs) if place not in places)
    if shared := chosen & others:
        raise InputError(f"weight_type=QUInt8 is impossible for {min(shared)!r}, a table too; use QuantType.QInt8")
    for name in chosen:
        codes = numpy_helper.to_array(signed[name]).view(np.uint8) ^ np.uint8(0x80)
        signed[name].CopyFrom(numpy_helper.from_array(np.asarray(codes), name))
    for graph in graphs_of(model):
        for info in graph.value_info:
            if transposed.get(info.name, info.name) in chosen:
                info.type.tensor_type.elem_type = TensorProto.UINT8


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


def save_proto(model: Any, output: Path, external: bool, **placing: Any) -> None:
    """Nothing is replaced until all is written. `placing` is as for `onnx.save_model`."""
    import onnx

    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".octile-") as folder:
        written = Path(folder, output.name)
        if external:
            placing = {"location": f"{output.name}.data", **placing}
            Path(folder, placing["location"] or "").parent.mkdir(parents=True, exist_ok=True)
        onnx.save_model(model, written, format="protobuf", save_as_external_data=external, **placing)
        for file in sorted(filter(Path.is_file, Path(folder).rglob("*")), key=written.__eq__):
            target = output.parent / file.relative_to(folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            _replace(file, target)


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
