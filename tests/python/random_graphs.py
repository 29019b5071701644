"""Random valid ONNX models with samples: `random_case(seed)` always gives the same one."""

import math
import random
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSETS = (7, 9, 10, 11, 12, 13, 17, 17, 18, 21)
LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
MOST_ELEMENTS = 4096


@dataclass
class Case:
    model: onnx.ModelProto
    feeds: list  # of dicts, by input name
    nodes: list  # every node that computes on activations, those of bodies included

    def __repr__(self):
        return f"opset {self.model.opset_import[0].version}: {' '.join(node.name for node in self.nodes)}"


class Value(NamedTuple):
    name: str
    shape: tuple  # in the samples; the first axis is always the batch


class Maker:
    """Each public step takes a value and gives one of about the same magnitude, or None where it does not apply."""

    def __init__(self, seed, opset):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = opset or self.pick(*OPSETS)
        self.batch = self.pick(1, 1, 2)
        self.open_batch = self.chance(0.5)
        self.inputs, self.makers, self.weights = [], {}, []
        self.block, self.nodes, self.reusable = [], [], {}
        self.count = self.depth = 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, share):
        return self.random.random() < share

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def input(self, dtype, shape, make, open_axes=()):
        name = self.name("input")
        axes = {*open_axes, 0} if self.open_batch else set(open_axes)
        declared = [f"size{axis}" if axis in axes else size for axis, size in enumerate(shape)]
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), declared))
        self.makers[name] = lambda index: np.asarray(make(index), dtype)
        return name

    def node(self, op, *inputs, outputs=1, listed=True, **attributes):
        name = self.name(op.lower())
        results = [f"{name}_out{index or ''}" for index in range(outputs)]
        inputs = [each.name if isinstance(each, Value) else each for each in inputs]
        self.block.append(helper.make_node(op, inputs, results, name, **attributes))
        if listed:
            self.nodes.append(self.block[-1])
        return results[0] if outputs == 1 else results

    def constant(self, array, dtype=np.float32):
        self.weights.append(numpy_helper.from_array(np.asarray(array, dtype), self.name("constant")))
        return self.weights[-1].name

    def weight(self, shape, scale):
        """In one of the forms that exporters use, and at times shared with an earlier node."""
        key = (tuple(shape), scale)
        if key in self.reusable and self.chance(0.4):
            return self.reusable[key]
        array = self.numbers.normal(0, scale, shape).astype(np.float32)
        form = self.pick(*["plain"] * 6, "Constant", "Identity", "Cast", "Transpose")
        if form == "plain":
            return self.reusable.setdefault(key, self.constant(array)) if self.chance(0.7) else self.constant(array)
        if form == "Constant":
            return self.node(form, value=numpy_helper.from_array(array), listed=False)
        if form == "Cast":
            return self.node(form, self.constant(array, np.float64), to=TensorProto.FLOAT, listed=False)
        return self.node(form, self.constant(array.T if form == "Transpose" else array), listed=False)

    def with_lists(self, op, x, since, outputs=1, **lists):
        """The lists are attributes before the opset `since`, and inputs from then on."""
        if self.opset < since:
            return self.node(op, x, outputs=outputs, **lists)
        return self.node(op, x, *(self.constant(each, np.int64) for each in lists.values()), outputs=outputs)

    def channels_for(self, x, keep):
        groups = self.pick(1, 1, *(count for count in (2, x.shape[1]) if x.shape[1] % count == 0))
        return groups, x.shape[1] if keep else groups * self.pick(*([3, 4, 8, 16] if groups == 1 else [1, 1, 2]))

    def conv(self, x, keep=False):
        if len(x.shape) < 3:
            return None
        groups, channels = self.channels_for(x, keep)
        sides = x.shape[2:]
        kernel = [self.pick(1, 3) if keep else self.pick(1, 2, 3) for _ in sides]
        strides = [1 if keep else self.pick(1, 1, 2) for _ in sides]
        if self.chance(0.2):
            padding = {"auto_pad": self.pick("SAME_UPPER", "SAME_LOWER")}
            sides = [math.ceil(side / stride) for side, stride in zip(sides, strides, strict=True)]
        else:
            dilations = [self.pick(1, 1, 2) for _ in sides]
            spans = [(size - 1) * step for size, step in zip(kernel, dilations, strict=True)]
            before = [self.random.randint(0, span) for span in spans]
            padding = {"dilations": dilations, "pads": before + [a - b for a, b in zip(spans, before, strict=True)]}
            sides = [(side - 1) // stride + 1 for side, stride in zip(sides, strides, strict=True)]
        shape = (channels, x.shape[1] // groups, *kernel)
        operands = [self.weight(shape, (1.5 / math.prod(shape[1:])) ** 0.5)]
        operands += [self.weight([channels], 0.3)] if self.chance(0.7) else []
        y = self.node("Conv", x, *operands, group=groups, strides=strides, **padding)
        return Value(y, (x.shape[0], channels, *sides))

    def conv_transpose(self, x):
        if len(x.shape) < 3:
            return None
        groups, channels = self.channels_for(x, keep=False)
        rank = len(x.shape) - 2
        size, stride = self.pick(2, 3), self.pick(1, 2)
        pad, extra = self.pick(0, 1) if size == 3 else 0, self.pick(0, stride - 1)
        shape = (x.shape[1], channels // groups, *[size] * rank)
        operands = [self.weight(shape, (groups / x.shape[1] * (stride / size) ** rank) ** 0.5)]
        operands += [self.weight([channels], 0.3)] if self.chance(0.7) else []
        geometry = {"strides": [stride] * rank, "pads": [pad] * 2 * rank, "output_padding": [extra] * rank}
        y = self.node("ConvTranspose", x, *operands, group=groups, **geometry)
        return Value(y, (x.shape[0], channels, *((n - 1) * stride + size - 2 * pad + extra for n in x.shape[2:])))

    def gemm(self, x):
        width, features = math.prod(x.shape[1:]), self.pick(4, 8, 16)
        a = x if len(x.shape) == 2 else self.node("Flatten", x)
        options = {"transA": int(self.chance(0.15)), "transB": self.pick(0, 1)}
        options |= {"alpha": 0.8, "beta": 0.5} if self.chance(0.2) else {}
        operands = [self.node("Transpose", a) if options["transA"] else a]
        operands.append(self.weight((features, width) if options["transB"] else (width, features), width**-0.5))
        if self.opset < 11 or self.chance(0.8):
            operands.append(self.weight(self.pick([features], [features], [1, features], [1], []), 0.3))
        return Value(self.node("Gemm", *operands, **options), (x.shape[0], features))

    def matmul(self, x, keep=False):
        width = x.shape[-1]
        features = width if keep else self.pick(4, 8, 16)
        stack = x.shape[1:-2] if self.chance(0.15) else ()
        y = self.node("MatMul", x, self.weight((*stack, width, features), width**-0.5))
        if self.chance(0.6):
            y = self.node("Add", *self.random.sample([y, self.weight([features], 0.3)], 2))
        return Value(y, (*x.shape[:-1], features))

    def attention(self, x):
        if len(x.shape) not in (3, 4):
            return None
        rank = len(x.shape)
        keys = self.node("Transpose", self.matmul(x, keep=True), perm=[*range(rank - 2), rank - 1, rank - 2])
        scores = self.node("Mul", self.node("MatMul", x, keys), self.constant(0.3 / x.shape[-1]))
        return Value(self.node("MatMul", self.node("Softmax", scores, axis=rank - 1), x), x.shape)

    def alike(self, x):
        """A layer that keeps the shape, at times with an activation."""
        y = (self.chance(0.8) and self.conv(x, keep=True)) or self.matmul(x, keep=True)
        return self.activation(y) if self.chance(0.4) else y

    def residual(self, x):
        operands = self.random.sample([self.pick(x, x, None) or self.alike(x), self.alike(x)], 2)
        return Value(self.node(self.pick("Add", "Add", "Add", "Sub", "Max", "Sum"), *operands), x.shape)

    def gate(self, x):
        pooled = len(x.shape) > 2 and self.chance(0.5)
        y = Value(self.node("GlobalAveragePool", x), x.shape[:2] + (1,) * len(x.shape[2:])) if pooled else x
        return Value(self.node("Mul", x, self.node("Sigmoid", self.alike(y) if pooled else y)), x.shape)

    def activation(self, x):
        op = self.pick(*["Relu"] * 4, "Clip", "Clip", "LeakyRelu", "Sigmoid", "Tanh", "Elu", "PRelu", "HardSigmoid")
        if op == "Clip":
            low, high = self.pick((0.0, 6.0), (0.0, 1.0), (-1.0, 1.5), (0.25, 2.0), (-2.0, -0.25))
            if self.opset < 11:
                return Value(self.node(op, x, min=low, max=high), x.shape)
            return Value(self.node(op, x, self.constant(low), self.constant(high)), x.shape)
        return Value(self.node(op, x, *[self.constant([0.2])] * (op == "PRelu")), x.shape)

    def affine(self, x):
        channels = x.shape[1]
        factors = self.numbers.uniform(0.7, 1.3, channels) * self.numbers.choice([1, 1, -1], channels)
        if self.chance(0.5):
            others = [self.weight([channels], 0.3), self.weight([channels], 0.3), self.constant(factors**2)]
            return Value(self.node("BatchNormalization", x, self.constant(factors), *others), x.shape)
        operand = factors.reshape(-1, *[1] * len(x.shape[2:])) if self.chance(0.7) else factors[0]
        return Value(self.node(self.pick("Add", "Sub", "Mul", "Div"), x, self.constant(operand)), x.shape)

    def concat(self, x):
        parts = [self.pick(x, None, None) or self.alike(x) for _ in range(self.pick(1, 2, 2, 3))]
        return Value(self.node("Concat", *parts, axis=1), (x.shape[0], x.shape[1] * len(parts), *x.shape[2:]))

    def split(self, x):
        if x.shape[1] % 2:
            return None
        shape = (x.shape[0], x.shape[1] // 2, *x.shape[2:])
        halves = self.with_lists("Split", x, 13, outputs=2, split=[shape[1]] * 2)
        self.block[-1].attribute.append(helper.make_attribute("axis", 1))
        self.random.shuffle(halves)
        y = self.alike(Value(halves[0], shape))
        return self.pick(y, None, None) or Value(self.node("Concat", y, halves[1], axis=1), x.shape)

    def pool(self, x):
        if len(x.shape) < 3 or min(x.shape[2:]) < 2:
            return None
        rank, stride = len(x.shape) - 2, self.pick(1, 2)
        y = self.node(self.pick("MaxPool", "AveragePool"), x, kernel_shape=[2] * rank, strides=[stride] * rank)
        return Value(y, (*x.shape[:2], *((side - 2) // stride + 1 for side in x.shape[2:])))

    def resize(self, x):
        if len(x.shape) != 4:
            return None
        scales, mode = [1.0, 1.0, 2.0, 2.0], self.pick("nearest", "linear")
        if self.opset < 9:
            y = self.node("Upsample", x, scales=scales, mode=mode)
        else:
            region = [] if self.opset < 11 else [self.constant([]) if self.opset < 13 else ""]
            y = self.node("Upsample" if self.opset < 10 else "Resize", x, *region, self.constant(scales), mode=mode)
        return Value(y, (*x.shape[:2], 2 * x.shape[2], 2 * x.shape[3]))

    def move(self, x):
        rank = len(x.shape)
        op = self.pick("Transpose", "Reshape", "Slice", "Pad", "Identity", "Dropout")
        if op == "Transpose" and rank > 2:
            y = self.node(op, x, perm=[0, *range(2, rank), 1])
            return Value(y, (x.shape[0], *x.shape[2:], x.shape[1]))
        if op == "Reshape":
            y = self.node(op, x, self.constant([0, 0, -1], np.int64))
            return Value(y, (*x.shape[:2], math.prod(x.shape[2:])))
        if op == "Slice" and x.shape[1] > 1:
            y = self.with_lists(op, x, 10, starts=[1], ends=[x.shape[1]], axes=[1])
            return Value(y, (x.shape[0], x.shape[1] - 1, *x.shape[2:]))
        if op == "Pad":
            y = self.with_lists(op, x, 11, pads=([0] * (rank - 1) + [1]) * 2)
            return Value(y, (*x.shape[:-1], x.shape[-1] + 2))
        return Value(self.node(op if op == "Dropout" else "Identity", x), x.shape)

    def body(self, inputs, make):
        """`make` gives the outputs, as (name, element type)."""
        outer, self.block = self.block, []
        self.depth += 1
        outputs = [helper.make_tensor_value_info(name, kind, None) for name, kind in make()]
        graph = helper.make_graph(self.block, self.name("body"), inputs, outputs)
        self.block = outer
        self.depth -= 1
        return graph

    def inside(self, x):
        y = self.alike(x)
        return (self.depth < 2 and self.pick(self.branch, self.loop, self.residual, self.alike, self.alike)(y)) or y

    def branch(self, x):
        period = self.pick(1, 2, 2)  # with 1, no sample takes the second branch
        name = self.name("choice")
        self.inputs.append(helper.make_tensor_value_info(name, TensorProto.BOOL, []))
        self.makers[name] = lambda index: np.asarray(index % period == 0)
        first, second = (self.body([], lambda: [(self.inside(x).name, TensorProto.FLOAT)]) for _ in range(2))
        return Value(self.node("If", name, then_branch=first, else_branch=second), x.shape)

    def loop(self, x):
        trip, going, state = self.name("trip"), self.name("going"), Value(self.name("state"), x.shape)
        inputs = [
            helper.make_tensor_value_info(trip, TensorProto.INT64, []),
            helper.make_tensor_value_info(going, TensorProto.BOOL, []),
            helper.make_tensor_value_info(state.name, TensorProto.FLOAT, [None] * len(x.shape)),
        ]

        def step():
            y = self.node("Tanh", self.node("Add", self.inside(state), x))
            return [(self.node("Identity", going, listed=False), TensorProto.BOOL), (y, TensorProto.FLOAT)]

        y = self.node("Loop", self.constant(2, np.int64), self.constant(True, bool), x, body=self.body(inputs, step))
        return Value(y, x.shape)

    def scan(self, x):
        if self.opset < 9 or len(x.shape) < 3:
            return None
        row = Value(self.name("row"), (x.shape[0], *x.shape[2:]))
        inputs = [helper.make_tensor_value_info(row.name, TensorProto.FLOAT, [None] * len(row.shape))]
        body = self.body(inputs, lambda: [(self.alike(row).name, TensorProto.FLOAT)])
        return Value(
            self.node("Scan", x, body=body, num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[1]), x[1]
        )

    def source(self):
        if self.chance(0.15):
            shape = (self.batch, self.pick(3, 6))
            ids = self.input(np.dtype(np.int64), shape, lambda _: self.numbers.integers(-20, 20, shape), [1])
            return Value(self.node("Gather", self.weight((20, 8), 1), ids), (*shape, 8))
        sides = self.pick((), (9,), (6, 5), (6, 6), (8, 8), (3, 4, 3))
        shape = (self.batch, self.pick(3, 4, 8, 16), *sides)
        open_axes = range(2, len(shape)) if self.chance(0.25) else ()
        return Value(
            self.input(np.dtype(np.float32), shape, lambda _: self.numbers.normal(size=shape), open_axes), shape
        )


def random_case(seed, steps=6, *, opset=None, bodies=True, samples=4):
    """A model of `steps` random pieces, each of one to a few nodes."""
    maker = Maker(seed, opset)
    pieces = [maker.conv] * 5 + [maker.activation] * 3 + [maker.residual, maker.matmul] * 2
    pieces += [maker.conv_transpose, maker.gemm, maker.attention, maker.gate, maker.affine, maker.concat]
    pieces += [maker.split, maker.pool, maker.resize, maker.move, maker.move]
    pieces += [maker.branch, maker.loop, maker.scan] if bodies else []
    values = [maker.source()]
    while len(values) <= steps:
        x = values[-1] if maker.chance(0.85) else maker.pick(*values)
        y = (maker.gemm if math.prod(x.shape) > MOST_ELEMENTS else maker.pick(*pieces))(x)
        values += [y] if y else []

    read = {name for node in maker.nodes for name in node.input}
    outputs = [
        helper.make_tensor_value_info(y.name, TensorProto.FLOAT, [f"{y.name}_{axis}" for axis in range(len(y.shape))])
        for y in values[1:]
        if y.name not in read or maker.chance(0.12)
    ]
    opsets = [helper.make_opsetid("", maker.opset)]
    ir_version = helper.find_min_ir_version_for(opsets)
    if ir_version < 4:
        maker.inputs += [helper.make_tensor_value_info(each.name, each.data_type, each.dims) for each in maker.weights]
    graph = helper.make_graph(maker.block, "random", maker.inputs, outputs, maker.weights)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version, doc_string="A random model")
    helper.set_model_props(model, {"seed": str(seed)})
    feeds = [{name: make(index) for name, make in maker.makers.items()} for index in range(samples)]
    return Case(model, feeds, maker.nodes)
