"""Models with random weights, in the shapes that exhaust quantizers. They measure cost, and never accuracy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_OPSET = 17


class _Net:
    """Builds a graph from values' names, and remembers each feature map's channels."""

    def __init__(self, side: int) -> None:
        self._random = np.random.default_rng(0)
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []
        self.inputs = [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, side, side])]
        self.channels = {"image": 3}

    def constant(self, values: Any, dtype: type = np.float32) -> str:
        self._weights.append(numpy_helper.from_array(np.asarray(values, dtype), f"weight{len(self._weights)}"))
        return str(self._weights[-1].name)

    def node(self, op: str, *inputs: str, channels: int | None = None, **attributes: Any) -> str:
        name = f"{op}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, inputs, [f"{name}_out"], name, **attributes))
        self.channels[f"{name}_out"] = channels or self.channels.get(inputs[0], 0)
        return f"{name}_out"

    def conv(self, x: str, width: int, kernel: int = 3, stride: int = 1, gain: float = 1.6) -> str:
        """The default gain keeps a SiLU's output about as large as its input."""
        shape = (width, self.channels[x], kernel, kernel)
        weight = self.constant(self._random.normal(0, gain / np.sqrt(np.prod(shape[1:])), shape))
        bias = self.constant(self._random.normal(0, 0.2, width))
        return self.node("Conv", x, weight, bias, channels=width, pads=[kernel // 2] * 4, strides=[stride] * 2)

    def silu(self, x: str) -> str:
        return self.node("Mul", x, self.node("Sigmoid", x))

    def unit(self, x: str, width: int, kernel: int = 3, stride: int = 1) -> str:
        return self.silu(self.conv(x, width, kernel, stride))

    def residual(self, x: str) -> str:
        width = self.channels[x]
        return self.node("Add", x, self.conv(self.unit(x, width), width, gain=0.3))

    def concat(self, parts: Sequence[str], axis: int = 1) -> str:
        return self.node("Concat", *parts, axis=axis, channels=sum(self.channels[part] for part in parts))

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, self.constant(shape, np.int64))

    def doubled(self, x: str) -> str:
        return self.node("Resize", x, "", self.constant([1, 1, 2, 2]), mode="nearest")

    def group_norm(self, x: str) -> str:
        """In 32 groups, as PyTorch exports it."""
        ones, zeros = self.constant(np.ones(32)), self.constant(np.zeros(32))
        groups = self.node("InstanceNormalization", self.reshape(x, 1, 32, -1), ones, zeros)
        shape = (self.channels[x], 1, 1)
        normal = self.node("Reshape", groups, self.node("Shape", x))
        scaled = self.node("Mul", normal, self.constant(self._random.uniform(0.7, 1.3, shape)))
        return self.node("Add", scaled, self.constant(self._random.normal(0, 0.1, shape)))

    def model(self, output: str, shape: Sequence[int]) -> onnx.ModelProto:
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, shape)]
        graph = helper.make_graph(self._nodes, "lookalike", self.inputs, outputs, self._weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=8)


def _split_stage(net: _Net, x: str, width: int, depth: int) -> str:
    parts = [net.unit(x, width // 2, 1), net.unit(x, width // 2, 1)]
    for _ in range(depth):
        parts.append(net.residual(parts[-1]))
    return net.unit(net.concat(parts), width, 1)


def _predictions(net: _Net, x: str, side: int) -> str:
    def head(width: int, outputs: int) -> str:
        hidden = net.unit(net.unit(x, width), width)
        return net.node("Sigmoid", net.reshape(net.conv(hidden, outputs, 1), 1, outputs, -1))

    return net.concat([net.node("Mul", head(64, 4), net.constant(side)), head(80, 80)])


def detector(side: int = 640) -> onnx.ModelProto:
    """A one-stage detector of 3 million weights. Boxes in pixels and scores up to 1 share its output."""
    net = _Net(side)
    x, maps = net.unit("image", 16, stride=2), []
    for width, depth in ((32, 1), (64, 2), (128, 2), (256, 1)):
        x = _split_stage(net, net.unit(x, width, stride=2), width, depth)
        maps.append(x)
    coarse = net.unit(net.concat([x, net.node("MaxPool", x, kernel_shape=[5, 5], pads=[2] * 4)]), 256, 1)
    middle = _split_stage(net, net.concat([net.doubled(coarse), maps[2]]), 128, 1)
    levels = [_split_stage(net, net.concat([net.doubled(middle), maps[1]]), 64, 1)]
    for lateral in (middle, coarse):
        down = net.unit(levels[-1], net.channels[levels[-1]], stride=2)
        levels.append(_split_stage(net, net.concat([down, lateral]), net.channels[lateral], 1))
    output = net.concat([_predictions(net, level, side) for level in levels], axis=2)
    return net.model(output, [1, 84, sum((side // stride) ** 2 for stride in (8, 16, 32))])


def _normalised_block(net: _Net, x: str, width: int) -> str:
    branch = x
    for _ in range(2):
        branch = net.conv(net.silu(net.group_norm(branch)), width, gain=1)
    return net.node("Add", x if net.channels[x] == width else net.conv(x, width, 1, gain=1), branch)


def restorer(side: int = 512) -> onnx.ModelProto:
    """An encoder and a decoder with feature maps of up to 134 MB. The double `w` weighs the skip connections."""
    net = _Net(side)
    net.inputs.append(helper.make_tensor_value_info("w", TensorProto.DOUBLE, []))
    strength = net.node("Cast", "w", to=TensorProto.FLOAT)
    widths = (64, 128, 128, 256, 256, 512)
    x, skips = net.conv("image", widths[0]), []
    for level, width in enumerate(widths):
        if level > 0:
            x = net.conv(x, net.channels[x], stride=2, gain=1)
        x = _normalised_block(net, _normalised_block(net, x, width), width)
        skips.append(x)
    for skip in reversed(skips[:-1]):
        width = net.channels[skip]
        x = _normalised_block(net, net.conv(net.doubled(x), net.channels[x], gain=1), width)
        x = _normalised_block(net, net.node("Add", x, net.node("Mul", skip, strength)), width)
    return net.model(net.conv(net.group_norm(x), 3, gain=0.5), [1, 3, side, side])


def deep_residual(side: int = 224) -> onnx.ModelProto:
    """A classifier of 48 residual blocks, so 2**47 paths lead from its first Add to its last."""
    net = _Net(side)
    x = net.unit("image", 24, stride=2)
    for width in (32, 64, 96, 160):
        x = net.unit(x, width, stride=2)
        for _ in range(12):
            x = net.residual(x)
    pooled = net.node("GlobalAveragePool", net.unit(x, 640, 1))
    return net.model(net.node("Flatten", net.conv(pooled, 1000, 1)), [1, 1000])


def chain(nodes: int, side: int = 8) -> onnx.ModelProto:
    """Residual blocks so small that the time goes to work on the graph."""
    net, width = _Net(side), 16
    x = net.conv("image", width)
    for _ in range(nodes // 4 - 1):
        x = net.node("Add", x, net.conv(net.node("Relu", net.conv(x, width, 1)), width, 1, gain=0.01))
    return net.model(net.conv(net.node("Relu", net.conv(x, width, 1)), width, 1), [1, width, side, side])
