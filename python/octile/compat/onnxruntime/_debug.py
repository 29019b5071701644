"""The debugging helpers that depend on how a quantizer names its tensors."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from octile._arguments import Model
from octile._errors import OctileWarning
from octile._options import PathLike
from octile.compat.onnxruntime import _edits, _models

# The endings that ONNX Runtime gives a saved output, and the two sides of a quantizer.
_SAVED = "_ReshapedSavedOutput"
_BEFORE, _AFTER = "_QuantizeLinear_Input", "_DequantizeLinear_Output"
# Rounding with error compensation moves a weight by a few steps at most.
_MOST_STEPS = 16


def _sides(graph: Any) -> Iterator[tuple[str, str]]:
    """For each quantizer that is not named in ONNX Runtime's way: that name for one side, and the side's own."""
    sources = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "QuantizeLinear"}
    outputs = {value.name for value in graph.output}
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in sources:
            before, after = sources[node.input[0]], node.output[0]
            if not (before.endswith(_BEFORE) or _AFTER in after):
                yield (after + _BEFORE, before) if after in outputs else (before + _AFTER, after)


def modify_model_output_intermediate_tensors(
    input_model_path: Model,
    output_model_path: PathLike,
    op_types_for_saving: Sequence[str] | None = None,
    save_as_external_data: bool = False,
) -> None:
    """Writes a copy of the model that also returns its float tensors, flattened, for `collect_activations`."""
    output = _models.check_output(output_model_path, "output_model_path")
    model = onnx.shape_inference.infer_shapes(_models.load(input_model_path))
    graph = model.graph
    types = {each.name: each.type.tensor_type.elem_type for each in (*graph.input, *graph.value_info, *graph.output)}
    floats = {name for name, kind in types.items() if kind in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)}
    floats -= {each.name for each in graph.initializer}
    nodes = [node for node in graph.node if not op_types_for_saving or node.op_type in op_types_for_saving]
    saved = {name: name for node in nodes for name in (*node.input, *node.output) if name in floats}
    saved |= {alias: name for alias, name in _sides(graph) if name in saved}
    graph.initializer.append(numpy_helper.from_array(np.array([-1], np.int64), flat := f"shape{_SAVED}s"))
    for alias, name in saved.items():
        graph.node.append(helper.make_node("Reshape", [name, flat], [alias + _SAVED], alias + _SAVED))
        graph.output.append(helper.make_tensor_value_info(alias + _SAVED, types[name], [None]))
    _models.save_proto(model, output, save_as_external_data)


def create_activation_matching(
    qdq_activations: Mapping[str, Sequence[Any]], float_activations: Mapping[str, Sequence[Any]] | None = None
) -> dict[str, dict[str, Sequence[Any]]]:
    """Both sides of each quantizer. With the float model's values, only for tensors that are there at the same size."""
    matches = {}
    for saved in qdq_activations:
        name = saved.removesuffix(_BEFORE) if saved.endswith(_BEFORE) else saved.partition(_AFTER)[0]
        if name != saved and name in qdq_activations:
            before, after = (saved, name) if saved.endswith(_BEFORE) else (name, saved)
            matches[name] = {"pre_qdq": qdq_activations[before], "post_qdq": qdq_activations[after]}
    if not float_activations:
        return matches
    return {
        name: {**sides, "float": exact}
        for name, sides in matches.items()
        if (exact := float_activations.get(name)) and exact[0].size == sides["pre_qdq"][0].size
    }


def create_weight_matching(float_model_path: Model, qdq_model_path: Model) -> dict[str, dict[str, Any]]:
    """Each quantized weight's `float` and `dequantized` values, by its name in the float model."""
    originals = {each.name: each for each in _models.load(float_model_path).graph.initializer}
    graph = _models.load(qdq_model_path).graph
    constants = {each.name: each for each in graph.initializer}
    matches, changed = {}, []
    for node in graph.node:
        if node.op_type != "DequantizeLinear" or node.input[0] not in constants:
            continue
        name = node.input[0].rpartition("_q")[0]
        codes, scale, *zero_point = (numpy_helper.to_array(constants[each]) for each in node.input if each)
        if name not in originals or tuple(originals[name].dims) != codes.shape or scale.ndim > 1:
            changed.append(name)
            continue
        exact = numpy_helper.to_array(originals[name])
        rounded = _edits.dequantized(codes, scale, zero_point[0] if zero_point else 0, _edits.axis_of(node))
        matches[name] = {"float": exact, "dequantized": rounded}
        if codes.itemsize == 1 and np.abs(exact - rounded).max(initial=0) > _MOST_STEPS * scale.max():
            changed.append(name)
    if changed:
        warnings.warn(
            f"{len(changed)} weights, such as {changed[0]!r}, were folded, padded or equalised before they were "
            "rounded, so they and the tensors between them do not compare with the float model's. octile.compare() "
            "allows for that",
            OctileWarning,
            stacklevel=2,
        )
    return matches
