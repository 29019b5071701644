"""Changes to the form of a result that leave its answers as they are."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from octile.compat.onnxruntime._models import graphs_of, nodes_of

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
_CONTRIB_DOMAIN = "com.microsoft"


def _set_nodes(graph: Any, nodes: list[Any]) -> None:
    """Copies no node that is there already, so that references into its bodies stay good."""
    places = {tuple(node.output): place for place, node in enumerate(nodes)}
    present = {tuple(node.output) for node in graph.node}
    graph.node.extend(node for node in nodes if tuple(node.output) not in present)
    graph.node.sort(key=lambda node: places[tuple(node.output)])


def _subtract_after_casts(graph: Any, codes: set[str]) -> None:
    """A float node reads codes through a Cast and a Mul, which have no zero point."""
    from onnx import helper, numpy_helper

    nodes = []
    for node in list(graph.node):
        nodes.append(node)
        if node.op_type == "Cast" and node.input[0] in codes:
            result = node.output[0]
            node.output[0], middle = f"{result}_unsigned", f"{result}_middle"
            value = np.array(128, helper.tensor_dtype_to_np_dtype(helper.get_node_attr_value(node, "to")))
            graph.initializer.append(numpy_helper.from_array(value, middle))
            nodes.append(helper.make_node("Sub", [node.output[0], middle], [result], f"{result}_Sub"))
    _set_nodes(graph, nodes)


def make_weights_unsigned(model: Any) -> None:
    """Adds 128 to int8 weights and to their zero points."""
    from onnx import TensorProto, numpy_helper

    nodes = nodes_of(model)
    signed = {each.name: each for g in graphs_of(model) for each in g.initializer if each.data_type == TensorProto.INT8}
    moved = {node.output[0]: node.input[0] for node in nodes if node.op_type in ("Transpose", "Gather")}
    chosen: set[str] = set()
    for node in nodes:
        inputs = [moved.get(name, name) for name in node.input]
        for pair in _WEIGHT_INPUTS.get(node.op_type, ()):
            if pair[1] < len(inputs) and all(inputs[place] in signed for place in pair):
                chosen.update(inputs[place] for place in pair)
    for name in chosen:
        codes = numpy_helper.to_array(signed[name]).view(np.uint8) ^ np.uint8(0x80)
        signed[name].CopyFrom(numpy_helper.from_array(np.asarray(codes), name))
    chosen |= {name for name, source in moved.items() if source in chosen}
    for graph in graphs_of(model):
        _subtract_after_casts(graph, chosen)
        for info in graph.value_info:
            if info.name in chosen:
                info.type.tensor_type.elem_type = TensorProto.UINT8


def dequantized(codes: Any, scale: Any, zero_point: Any, axis: int) -> Any:
    """What a DequantizeLinear without blocks gives."""
    shape = [-1 if index == axis % codes.ndim else 1 for index in range(codes.ndim)] if scale.size > 1 else []
    offset = np.broadcast_to(zero_point, scale.shape).reshape(shape).astype(np.float32)
    return ((codes.astype(np.float32) - offset) * scale.reshape(shape)).astype(scale.dtype)


def axis_of(node: Any) -> int:
    return next((int(each.i) for each in node.attribute if each.name == "axis"), 1)


def add_pairs_to_weights(model: Any) -> None:
    """Stores 8-bit weights as floats before a QuantizeLinear. They lie on its grid, so it finds the same codes."""
    from onnx import TensorProto, helper, numpy_helper

    constants = {each.name: each for graph in graphs_of(model) for each in graph.initializer}
    readers = collections.defaultdict(set)
    for node in nodes_of(model):
        for name in node.input:
            readers[name].add(node.op_type)
    narrow = (TensorProto.INT8, TensorProto.UINT8)
    weights = {n for n, each in constants.items() if each.data_type in narrow and readers[n] == {"DequantizeLinear"}}
    for graph in graphs_of(model):
        nodes = []
        for node in list(graph.node):
            if node.op_type == "DequantizeLinear" and (name := node.input[0]) in weights:
                if constants[name].data_type in narrow:
                    codes, scale, zero_point = (numpy_helper.to_array(constants[each]) for each in node.input)
                    floats = dequantized(codes, scale, zero_point, axis_of(node))
                    constants[name].CopyFrom(numpy_helper.from_array(floats, name))
                rounded = f"{node.output[0]}_codes"
                nodes.append(helper.make_node("QuantizeLinear", node.input, [rounded], f"{node.name}_Q"))
                nodes[-1].attribute.extend(node.attribute)
                node.input[0] = rounded
            nodes.append(node)
        _set_nodes(graph, nodes)


def dedicate_pairs(model: Any) -> None:
    """Gives each node that reads a quantized activation a QuantizeLinear and a DequantizeLinear of its own."""
    from onnx import helper

    for graph in graphs_of(model):
        writers = {node.output[0]: node for node in graph.node}
        claimed: set[str] = set()
        nodes = []
        for index, node in enumerate(list(graph.node)):
            for name in dict.fromkeys(node.input):
                last = writers.get(name)
                first = writers.get(last.input[0]) if last is not None and last.op_type == "DequantizeLinear" else None
                if last is None or first is None or first.op_type != "QuantizeLinear":
                    continue
                if last.input[0] not in claimed:
                    claimed.add(last.input[0])
                    continue
                value = first.input[0]
                for each in (first, last):
                    inputs, value = [value, *each.input[1:]], f"{each.output[0]}_for_{index}"
                    nodes.append(helper.make_node(each.op_type, inputs, [value], f"{each.name}_for_{index}"))
                    nodes[-1].attribute.extend(each.attribute)
                node.input[:] = [value if each == name else each for each in node.input]
            nodes.append(node)
        _set_nodes(graph, nodes)


def use_contrib_operators(model: Any) -> None:
    from onnx import helper

    for node in nodes_of(model):
        if node.op_type in ("QuantizeLinear", "DequantizeLinear") and all(a.name == "axis" for a in node.attribute):
            node.domain = _CONTRIB_DOMAIN
    if all(each.domain != _CONTRIB_DOMAIN for each in model.opset_import):
        model.opset_import.append(helper.make_opsetid(_CONTRIB_DOMAIN, 1))


def set_accuracy_level(level: int, model: Any) -> None:
    from onnx import helper

    for node in nodes_of(model):
        if node.op_type == "MatMulNBits":
            kept = [each for each in node.attribute if each.name != "accuracy_level"]
            del node.attribute[:]
            node.attribute.extend([*kept, helper.make_attribute("accuracy_level", level)])
