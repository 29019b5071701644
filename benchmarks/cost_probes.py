"""Small models that repeat one operator, for fit_costs.py. The difference between two lengths gives the cost of one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

# These two are counted as src/plan/speed.cc counts them.
_CHANNEL_STEP = 16
_MOST_TAPS = 25

_STEM_OUTPUTS = 32
_SHAPES = ((32, 8), (32, 64), (64, 32), (128, 20), (256, 10))  # channels and side


class Chain:
    """A model that grows at its end."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.end = shape, "x"
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._random = np.random.default_rng(0)

    def constant(self, array: ArrayLike) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(array), f"constant{len(self._constants)}"))
        return self._constants[-1].name

    def weight(self, *shape: int) -> str:
        return self.constant(self._random.normal(0, math.prod(shape[1:]) ** -0.5, shape).astype(np.float32))

    def add(self, op: str, *more_inputs: str, attributes: dict[str, Any] | None = None) -> None:
        output = f"value{len(self._nodes)}"
        self._nodes.append(
            helper.make_node(op, [self.end, *more_inputs], [output], None, None, None, **attributes or {})
        )
        self.end = output

    def convolve(self, kernel: int = 1, groups: int = 1) -> None:
        channels = self.shape[1]
        weight = self.weight(channels, channels // groups, kernel, kernel)
        self.add("Conv", weight, attributes={"pads": [kernel // 2] * 4, "group": groups})

    def convert(self, op: str) -> None:
        """Each scale is another, so that no runtime drops a pair."""
        self.add(op, self.constant(np.float32(0.05 + len(self._nodes) / 1000)), self.constant(np.uint8(128)))

    def model(self) -> onnx.ModelProto:
        ends = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, self.shape) for name in ("x", self.end)]
        graph = helper.make_graph(self._nodes, "probe", ends[:1], ends[1:], self._constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


@dataclass(frozen=True)
class Probe:
    shape: tuple[int, ...]
    grow: Callable[[Chain, int], None]
    products: float = 0
    taps: float = 0
    outputs: float | None = None  # by default, as many as inputs

    def model(self, length: int) -> onnx.ModelProto:
        chain = Chain(self.shape)
        self.grow(chain, length)
        return chain.model()

    def terms(self) -> tuple[float, float, float, float]:
        """What a target's four costs are multiplied by."""
        return 1, self.products, self.taps, self.outputs or math.prod(self.shape)


def _padded(channels: int) -> int:
    return math.ceil(channels / _CHANNEL_STEP) * _CHANNEL_STEP


def _convolutions(
    kernels: tuple[int, ...], shapes: tuple[tuple[int, int], ...], depthwise: bool = False
) -> list[Probe]:
    def probe(kernel: int, channels: int, side: int) -> Probe:
        def grow(chain: Chain, length: int) -> None:
            for _ in range(length):
                chain.convolve(kernel, channels if depthwise else 1)
                chain.add("Relu")

        products = side**2 * _padded(channels) * kernel**2 * (1 if depthwise else channels)
        return Probe((1, channels, side, side), grow, products, side**2 * min(kernel**2, _MOST_TAPS))

    return [probe(kernel, *shape) for kernel in kernels for shape in shapes]


def _stem(kernel: int, channels: int, side: int) -> Probe:
    """Few inputs and many outputs, of which the next layer takes a few again."""

    def grow(chain: Chain, length: int) -> None:
        for _ in range(length):
            weight = chain.weight(_STEM_OUTPUTS, channels, kernel, kernel)
            chain.add("Conv", weight, attributes={"pads": [kernel // 2] * 4})
            chain.add("Slice", *(chain.constant([each]) for each in (0, channels, 1)))

    taps, outputs = side**2 * kernel**2, side**2 * _STEM_OUTPUTS
    return Probe((1, channels, side, side), grow, taps * channels * _STEM_OUTPUTS, taps, outputs)


def _matrix_product(rows: int, features: int) -> Probe:
    def grow(chain: Chain, length: int) -> None:
        for _ in range(length):
            chain.add("MatMul", chain.weight(features, features))
            chain.add("Relu")

    return Probe((1, rows, features), grow, rows * features**2, rows)


def _between_layers(step: Callable[[Chain, str], None]) -> list[Probe]:
    """An operator becomes integer only between integer layers. `step` also gets the first layer's output."""

    def grow(chain: Chain, length: int) -> None:
        chain.convolve()
        first = chain.end
        for _ in range(length):
            step(chain, first)
        chain.convolve()

    return [Probe((1, channels, side, side), grow) for channels, side in _SHAPES]


def _pool(op: str) -> list[Probe]:
    return _between_layers(lambda chain, _: chain.add(op, attributes={"kernel_shape": [2, 2], "pads": [0, 0, 1, 1]}))


def _round_trips(chain: Chain, length: int) -> None:
    for _ in range(length):
        chain.convert("QuantizeLinear")
        chain.convert("DequantizeLinear")
        chain.add("Abs")


def _absolutes(chain: Chain, length: int) -> None:
    for _ in range(length):
        chain.add("Abs")


def _transposes(chain: Chain, length: int) -> None:
    chain.convert("QuantizeLinear")
    for _ in range(length):
        chain.add("Transpose", attributes={"perm": [0, 2, 3, 1]})
        chain.add("Reshape", chain.constant(np.array(chain.shape)))
    chain.convert("DequantizeLinear")


def _alone(grow: Callable[[Chain, int], None]) -> list[Probe]:
    return [Probe((1, channels, side, side), grow) for channels, side in _SHAPES]


_UNALIGNED = ((24, 8), (24, 56), (58, 28), (116, 14), (232, 7))

LAYERS = {
    "Conv": _convolutions((3,), _SHAPES),
    "Conv.narrow": [_stem(kernel, *shape) for kernel in (3, 5) for shape in ((4, 8), (4, 96), (8, 64), (12, 64))],
    "Conv.unaligned": _convolutions((3,), _UNALIGNED),
    "Conv.pointwise": _convolutions((1,), _SHAPES),
    "Conv.pointwise.unaligned": _convolutions((1,), _UNALIGNED),
    "Conv.depthwise": _convolutions((3, 5), _SHAPES, depthwise=True),
    "Conv.depthwise.unaligned": _convolutions((3, 5), _UNALIGNED, depthwise=True),
    "MatMul Gemm": [_matrix_product(*shape) for shape in ((4, 32), (16, 384), (128, 128), (128, 384), (64, 768))],
    "MaxPool": _pool("MaxPool"),
}
# OpenVINO computes these inside the layer before, so they have no cost of their own there.
ELEMENTWISE = {
    "Add": _between_layers(lambda chain, first: chain.add("Add", first)),
    "Mul": _between_layers(lambda chain, first: chain.add("Mul", first)),
    "Sigmoid LeakyRelu": _between_layers(lambda chain, _: chain.add("Sigmoid")),
}
ROUND_TRIPS, WITHOUT_ROUND_TRIPS, TRANSPOSES = _alone(_round_trips), _alone(_absolutes), _alone(_transposes)
