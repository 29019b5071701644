"""The ONNX nodes for each of OpenVINO's operations that vision models and plain transformers are made of."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from octile.compat.nncf._openvino.graph import Operation, Rule

_SAME_NAME = "Abs Add Cos Equal Erf Exp Floor Greater Less Log Mish Relu Sigmoid Sign Sin Sqrt Tanh"
_OTHER_NAME = {
    "Ceiling": "Ceil",
    "GreaterEqual": "GreaterOrEqual",
    "HSwish": "HardSwish",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalNot": "Not",
    "LogicalOr": "Or",
    "Maximum": "Max",
    "Minimum": "Min",
    "Multiply": "Mul",
    "Negative": "Neg",
    "Power": "Pow",
    "Select": "Where",
    "SoftPlus": "Softplus",
    "Subtract": "Sub",
}
_END = np.iinfo(np.int64).max


def _plain(op: str) -> Rule:
    def write(o: Operation) -> str:
        o.require(o.attributes.get("auto_broadcast", "numpy").lower() != "pdpd", "Paddle's broadcasting")
        return o.node(op, *o.inputs)

    return write


def _with_axes(op: str) -> Rule:
    return lambda o: o.node(op, o.inputs[0], *map(o.indices, range(1, len(o.inputs))))


def _reduction(op: str) -> Rule:
    def write(o: Operation) -> str:
        return o.node(op, o.inputs[0], o.indices(1), keepdims=int(o.attributes["keep_dims"]), noop_with_empty_axes=1)

    return write


def _divide(o: Operation) -> str:
    left, right = o.inputs
    if o.type_of().kind != "f" and o.attributes["m_pythondiv"]:  # it rounds down, and ONNX's towards zero
        left = o.node("Sub", left, o.node("Mod", left, right))
    return o.node("Div", left, right)


def _floor_mod(o: Operation) -> str:
    if o.type_of().kind != "f":
        return o.node("Mod", *o.inputs)
    return o.node("Sub", o.inputs[0], o.node("Mul", o.node("Floor", o.node("Div", *o.inputs)), o.inputs[1]))


def _swish(o: Operation) -> str:
    gate = o.inputs[0] if len(o.inputs) == 1 else o.node("Mul", *o.inputs)
    return o.node("Mul", o.inputs[0], o.node("Sigmoid", gate))


def _gelu(o: Operation) -> str:
    x = o.inputs[0]
    if o.attributes.get("approximation_mode", "erf").lower() == "erf":
        curve = o.node("Erf", o.node("Div", x, o.number(math.sqrt(2))))
    else:
        cubic = o.node("Add", x, o.node("Mul", o.node("Pow", x, o.number(3)), o.number(0.044715)))
        curve = o.node("Tanh", o.node("Mul", cubic, o.number(math.sqrt(2 / math.pi))))
    return o.node("Mul", o.node("Mul", x, o.node("Add", curve, o.number(1))), o.number(0.5))


def _prelu(o: Operation) -> str:
    slope = o.known(1)
    if slope.size == 1:
        return o.node("LeakyRelu", o.inputs[0], alpha=float(slope.item()))
    by_channel = slope.reshape(-1, *[1] * (o.rank_of(0) - 2)) if slope.ndim == 1 else slope
    return o.node("PRelu", o.inputs[0], o.constant(by_channel, slope.dtype))


def _window(o: Operation) -> dict[str, Any]:
    attributes = {name: list(value) for name, value in o.attributes.items() if name in ("strides", "dilations")}
    padding = o.attributes["auto_pad"].upper()
    if padding.startswith("SAME"):
        return {**attributes, "auto_pad": padding}
    pads = [*o.attributes["pads_begin"], *o.attributes["pads_end"]]
    return attributes if padding == "VALID" else {**attributes, "pads": pads}


def _convolution(op: str, grouped: bool) -> Rule:
    def write(o: Operation) -> str:
        o.require(len(o.inputs) == 2, "a given output shape")
        weight, attributes = o.inputs[1], _window(o)
        if grouped:
            groups = o.known(1)
            weight, attributes["group"] = o.constant(groups.reshape(-1, *groups.shape[2:]), groups.dtype), len(groups)
        if any(more := o.attributes.get("output_padding", ())):
            attributes["output_padding"] = list(more)
        return o.node(op, o.inputs[0], weight, **attributes)

    return write


def _pool(op: str) -> Rule:
    def write(o: Operation) -> str:
        o.require(o.output_count == 1 or not o.is_read(1), "indices that are read")
        attributes = _window(o) | {"kernel_shape": list(o.attributes["kernel"])}
        attributes["ceil_mode"] = int(o.attributes["rounding_type"].lower() != "floor")
        if op == "AveragePool":
            o.require(set(attributes.pop("dilations", ())) <= {1}, "dilations")
            attributes["count_include_pad"] = int(not o.attributes["exclude-pad"])
        return o.node(op, o.inputs[0], **attributes)

    return write


def _adaptive_pool(o: Operation) -> str:
    o.require((o.known(1) == 1).all(), "more than one output for each channel")
    return o.node("GlobalAveragePool", o.inputs[0])


def _swapped(o: Operation, value: str, rank: int) -> str:
    return value if rank < 2 else o.node("Transpose", value, perm=[*range(rank - 2), rank - 1, rank - 2])


def _product(o: Operation) -> str:
    turned = (o.attributes["transpose_a"], o.attributes["transpose_b"])
    return o.node("MatMul", *(_swapped(o, x, o.rank_of(i)) if turned[i] else x for i, x in enumerate(o.inputs)))


def _attention(o: Operation) -> str:
    o.require(not o.attributes["causal"] and len(o.inputs) <= 5, "a causal mask or sinks")
    query, key, value = o.inputs[:3]
    width = o.cast(o.node("Shape", query, start=-1), o.type_of())
    scale = o.inputs[4] if len(o.inputs) == 5 else o.node("Reciprocal", o.node("Sqrt", width))
    scores = o.node("Mul", o.node("MatMul", query, _swapped(o, key, o.rank_of(1))), scale)
    if len(o.inputs) > 3 and o.type_of(3).kind == "b":
        scores = o.node("Where", o.inputs[3], scores, o.number(float(np.finfo(o.type_of()).min)))
    elif len(o.inputs) > 3:
        scores = o.node("Add", scores, o.inputs[3])
    return o.node("MatMul", o.node("Softmax", scores, axis=-1), value)


def _normalise(o: Operation) -> str:
    o.require(len(o.inputs) == 2, "the form of opset 2")
    centred = o.node("Sub", o.inputs[0], o.node("ReduceMean", o.inputs[0], o.indices(1)))
    if not o.attributes["normalize_variance"]:
        return centred
    variance = o.node("ReduceMean", o.node("Pow", centred, o.number(2)), o.indices(1))
    if o.attributes["eps_mode"].lower() == "inside_sqrt":
        return o.node("Div", centred, o.node("Sqrt", o.node("Add", variance, o.number(o.attributes["eps"]))))
    return o.node("Div", centred, o.node("Add", o.node("Sqrt", variance), o.number(o.attributes["eps"])))


def _transpose(o: Operation) -> str:
    return o.node("Transpose", o.inputs[0], perm=o.known(1).tolist() or None)


def _split_by_lengths(o: Operation) -> list[str]:
    axis, lengths = int(o.known(1).item()), o.indices(2)
    if not (o.is_known(2) and (o.known(2) >= 0).all()):  # a length of -1 takes what the others leave
        whole = o.node("Gather", o.node("Shape", o.inputs[0]), o.constant([axis]))
        rest = o.node("Sub", o.node("Sub", whole, o.node("ReduceSum", lengths)), o.constant(1))
        lengths = o.node("Where", o.node("Less", lengths, o.constant(0)), rest, lengths)
    return o.nodes("Split", [o.inputs[0], lengths], o.output_count, axis=axis)


def _slice(o: Operation) -> str:
    axes = o.indices(4) if len(o.inputs) == 5 else ""
    return o.node("Slice", o.inputs[0], o.indices(1), o.indices(2), axes, o.indices(3))


def _strided_slice(o: Operation) -> str:
    o.require(len(o.inputs) == 4, "no strides")
    steps = o.known(3).reshape(-1)
    free_start, free_end, added, dropped, skipped = (
        np.array([*o.attributes[f"{name}_mask"], *[0] * len(steps)][: len(steps)], bool)
        for name in ("begin", "end", "new_axis", "shrink_axis", "ellipsis")
    )
    o.require(not added.any() and not skipped.any(), "an ellipsis or a new axis")
    first = o.node("Where", o.constant(free_start & ~dropped, bool), o.constant((steps < 0) * _END), o.indices(1))
    last = o.node("Where", o.constant(free_end, bool), o.constant(np.where(steps < 0, -_END, _END)), o.indices(2))
    if not dropped.any():
        return o.node("Slice", o.inputs[0], first, last, "", o.constant(steps))
    following = o.node("Add", first, o.constant(1))
    following = o.node("Where", o.node("Equal", following, o.constant(0)), o.constant(_END), following)
    last = o.node("Where", o.constant(dropped, bool), following, last)
    sliced = o.node("Slice", o.inputs[0], first, last, "", o.constant(np.where(dropped, 1, steps)))
    return o.node("Squeeze", sliced, o.constant(np.flatnonzero(dropped)))


def _gather(o: Operation) -> str:
    o.require(not o.attributes.get("batch_dims"), "batch dimensions")
    return o.node("Gather", *o.inputs[:2], axis=int(o.known(2).item()))


def _broadcast(o: Operation) -> str:
    o.require(o.attributes["mode"].lower() in ("numpy", "bidirectional"), "explicit axes")
    return o.node("Expand", o.inputs[0], o.indices(1))


def _pad(o: Operation) -> str:
    o.require(o.attributes["pad_mode"] != "symmetric", "the mode 'symmetric'")
    pads = o.node("Concat", o.indices(1), o.indices(2), axis=0)
    return o.node("Pad", o.inputs[0], pads, *o.inputs[3:], mode=o.attributes["pad_mode"])


def _resize(o: Operation) -> str:
    given = o.attributes
    o.require(o.version >= 4 and given["mode"] in ("nearest", "linear", "linear_onnx", "cubic"), "an unusual mode")
    o.require(not any([given["antialias"], *given["pads_begin"], *given["pads_end"]]), "padding or antialiasing")
    by_scales = given["shape_calculation_mode"] == "scales"
    last = 2 if o.version == 4 else 1  # opset 4 takes both sizes and scales, and then the axes
    axes = o.known(last + 1).reshape(-1) if len(o.inputs) > last + 1 else np.arange(o.rank_of(0))
    usual = o.constant(np.ones(o.rank_of(0)), np.float32) if by_scales else o.node("Shape", o.inputs[0])
    changes = o.cast(o.inputs[last], np.float32) if by_scales else o.indices(1)
    whole = o.node("ScatterElements", usual, o.constant(axes), changes)
    return o.node(
        "Resize",
        *([o.inputs[0], "", whole] if by_scales else [o.inputs[0], "", "", whole]),
        mode=given["mode"].removesuffix("_onnx"),
        nearest_mode=given["nearest_mode"].replace("simple", "floor"),
        coordinate_transformation_mode=given["coordinate_transformation_mode"],
        cubic_coeff_a=float(given["cube_coeff"]),
    )


def _top(o: Operation) -> list[str]:
    o.require(o.attributes["sort"] != "index", "results in the order of their indices")
    largest = int(o.attributes["mode"] == "max")
    values, places = o.nodes("TopK", [o.inputs[0], o.indices(1)], 2, axis=o.attributes["axis"], largest=largest)
    return [values, o.cast(places, np.int32) if o.attributes["index_element_type"] == "i32" else places]


OPERATORS: dict[str, Rule] = {
    **{name: _plain(name) for name in _SAME_NAME.split()},
    **{name: _plain(op) for name, op in _OTHER_NAME.items()},
    **{
        name: _reduction(name)
        for name in ("ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")
    },
    **{name: _with_axes(name) for name in ("Squeeze", "Tile", "Unsqueeze")},
    "AdaptiveAvgPool": _adaptive_pool,
    "AvgPool": _pool("AveragePool"),
    "BatchNormInference": lambda o: o.node("BatchNormalization", *o.inputs, epsilon=float(o.attributes["epsilon"])),
    "Broadcast": _broadcast,
    "Clamp": lambda o: o.node("Clip", o.inputs[0], o.number(o.attributes["min"]), o.number(o.attributes["max"])),
    "Concat": lambda o: o.node("Concat", *o.inputs, axis=o.attributes["axis"]),
    "Convert": lambda o: o.cast(o.inputs[0], o.type_of()),
    "ConvertLike": lambda o: o.cast(o.inputs[0], o.type_of()),
    "Convolution": _convolution("Conv", grouped=False),
    "ConvolutionBackpropData": _convolution("ConvTranspose", grouped=False),
    "Divide": _divide,
    "Elu": lambda o: o.node("Elu", o.inputs[0], alpha=float(o.attributes["alpha"])),
    "FloorMod": _floor_mod,
    "Gather": _gather,
    "GatherElements": lambda o: o.node("GatherElements", *o.inputs, axis=o.attributes["axis"]),
    "Gelu": _gelu,
    "GroupConvolution": _convolution("Conv", grouped=True),
    "GroupConvolutionBackpropData": _convolution("ConvTranspose", grouped=True),
    "HSigmoid": lambda o: o.node("HardSigmoid", o.inputs[0], alpha=1 / 6, beta=0.5),
    "HardSigmoid": lambda o: o.node("HardSigmoid", o.inputs[0], alpha=o.known(1).item(), beta=o.known(2).item()),
    "Interpolate": _resize,
    "LogSoftmax": lambda o: o.node("LogSoftmax", o.inputs[0], axis=o.attributes["axis"]),
    "MVN": _normalise,
    "MatMul": _product,
    "MaxPool": _pool("MaxPool"),
    "Mod": lambda o: o.node("Mod", *o.inputs, fmod=1),
    "NotEqual": lambda o: o.node("Not", o.node("Equal", *o.inputs)),
    "PRelu": _prelu,
    "Pad": _pad,
    "Range": lambda o: o.node("Range", *(o.cast(each, o.type_of()) for each in o.inputs)),
    "Reshape": lambda o: o.node("Reshape", o.inputs[0], o.indices(1), allowzero=int(not o.attributes["special_zero"])),
    "ScaledDotProductAttention": _attention,
    "ShapeOf": lambda o: o.cast(o.node("Shape", o.inputs[0]), o.type_of()),
    "Slice": _slice,
    "Softmax": lambda o: o.node("Softmax", o.inputs[0], axis=o.attributes["axis"]),
    "Split": lambda o: o.nodes(
        "Split", o.inputs[:1], o.output_count, axis=int(o.known(1).item()), num_outputs=o.output_count
    ),
    "StridedSlice": _strided_slice,
    "Swish": _swish,
    "TopK": _top,
    "Transpose": _transpose,
    "VariadicSplit": _split_by_lengths,
}
