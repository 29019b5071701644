"""Small models in the forms that optimisers and other frameworks export."""

import builders
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

RUNTIME = "com.microsoft"


class Export(builders.Builder):
    """Takes operators that ONNX's shape inference does not know, so its outputs are declared."""

    def foreign(self, op, *inputs, outputs=1, domain=RUNTIME, **attributes):
        first = self.node(op, *inputs, domain=domain, **attributes)
        self.nodes[-1].output.extend(f"{first}{index}" for index in range(1, outputs))
        return first if outputs == 1 else list(self.nodes[-1].output)

    def integers(self, *values):
        return self.constant(np.array(values, np.int64))

    def declared(self, output, rank, opset=17, kind=TensorProto.FLOAT):
        declared = [helper.make_tensor_value_info(output, kind, [f"size{axis}" for axis in range(rank)])]
        graph = helper.make_graph(self.nodes, "test", self.inputs, declared, self.weights)
        versions = {node.domain: 1 for node in self.nodes} | {"": opset}
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid(*each) for each in versions.items()], ir_version=8
        )


def fused_bert(segments=True, mask_by_lengths=True, width=64):
    net, shape = Export(), [2, 12]
    tokens, mask = net.input("tokens", shape, np.int32), net.input("mask", shape, np.int32)
    kinds = (net.input("kinds", shape, np.int32), net.weight(2, width)) if segments else ("", "")
    tables = [net.weight(1100, width), net.weight(16, width), kinds[1]]
    x, lengths = net.foreign(
        "EmbedLayerNormalization", tokens, kinds[0], *tables, net.weight(width), net.weight(width), mask, outputs=2
    )
    weights = [net.weight(width, 3 * width, scale=0.5 / width**0.5), net.weight(3 * width, scale=0.1)]
    x = net.foreign("Attention", x, *weights, lengths if mask_by_lengths else mask, num_heads=4)
    return net.declared(net.dense(x, width, width), 3)


def bert_samples(model, count):
    random = np.random.default_rng(0)

    def feed():
        mask = np.arange(12) < random.integers(4, 13, (2, 1))
        return {"tokens": random.integers(0, 1100, (2, 12)), "mask": mask, "kinds": random.integers(0, 2, (2, 12))}

    feeds = [feed() for _ in range(count)]
    return [{each.name: feed[each.name].astype(np.int32) for each in model.graph.input} for feed in feeds]


def fused_conv(activation, *parameters):
    net = Export()
    x = net.input("x", [1, 32, 12, 12])
    more = {"activation_params": list(parameters)} if parameters else {}
    weights = [net.weight(32, 32, 3, 3, scale=0.06), net.weight(32)]
    return net.declared(net.foreign("FusedConv", x, *weights, pads=[1] * 4, activation=activation, **more), 4)


def fused_products():
    net = Export()
    x = net.foreign("FusedMatMul", net.input("x", [16, 64]), net.weight(96, 64, scale=0.3), transB=1, alpha=0.4)
    x = net.foreign(
        "FusedGemm", x, net.weight(96, 64, scale=0.1), net.weight(64), activation="LeakyRelu", activation_alpha=0.3
    )
    return net.declared(x, 2)


def behind_unknown_operator():
    net = Export()
    x = net.foreign("Scaler", net.input("x", [16, 64]), domain="ai.onnx.ml", offset=[0.5], scale=[2.0])
    x = net.node("Tanh", net.foreign("Trilu", x, upper=0))
    return net.declared(net.dense(x, 64, 64), 2)


def product(op, input_shape, weight_shape, weight_first=False, **attributes):
    net = Export()
    operands = [net.input("x", input_shape), net.weight(*weight_shape)]
    return net.model(net.node(op, *(operands[::-1] if weight_first else operands), **attributes))


def modulated_conv():
    """StyleGAN scales each weight by a style at run time."""
    net = Export()
    weight = net.node("Mul", net.weight(32, 32, 3, 3), net.input("style", [1, 32, 1, 1]))
    return net.model(net.node("Conv", net.input("x", [1, 32, 8, 8]), weight))


def recurrent(op, gates):
    net = Export()
    weights = [net.weight(1, gates * 64, width, scale=0.1) for width in (48, 64)]
    return net.model(net.node(op, net.input("x", [6, 1, 48]), *weights, hidden_size=64))


def grouped_transpose(groups):
    """Its input channels' weights differ a hundredfold, and its inputs the other way."""
    net, gains = Export(), np.where(np.arange(64) < 2, 100, 1).astype(np.float32)
    x = net.node("Mul", net.input("x", [1, 64, 8, 8]), net.constant(1 / gains[:, None, None]))
    weight = net.random.normal(size=(64, 64 // groups, 5, 5)).astype(np.float32) * gains[:, None, None, None]
    return net.model(net.node("ConvTranspose", x, net.constant(weight), group=groups))


def trained(quantizes_input):
    net = Export()
    weight = net.random.normal(size=(96, 128)).astype(np.float32)
    grid = [net.constant(np.abs(weight).max(1) / 64), net.constant(np.zeros(96, np.int8))]
    weight = net.node(
        "DequantizeLinear", net.node("QuantizeLinear", net.constant(weight), *grid, axis=0), *grid, axis=0
    )
    x = net.input("x", [1, 64, 128])
    if quantizes_input:
        grid = [net.constant(np.float32(0.03)), net.constant(np.uint8(128))]
        x = net.node("DequantizeLinear", net.node("QuantizeLinear", x, *grid), *grid)
    return net.model(net.node("MatMul", x, net.node("Transpose", weight)))


def merged_decoder(width=64, tokens=1100):
    """Each branch has its own copies of the weights, and its head is the table transposed."""
    random = np.random.default_rng(0)
    table, inner = (random.normal(0, width**-0.5, (rows, width)).astype(np.float32) for rows in (tokens, width))

    def branch(name):
        weights = {"table": table, "inner": inner, "head": table.T.copy()}
        steps = [("Gather", "table", "tokens"), ("MatMul", "0", "inner"), ("Tanh", "1"), ("MatMul", "2", "head")]
        nodes = [
            helper.make_node(
                op,
                [each if each == "tokens" else name + each for each in inputs],
                [f"{name}{index}"],
                f"{name}_{index}",
            )
            for index, (op, *inputs) in enumerate(steps)
        ]
        constants = [numpy_helper.from_array(array, name + key) for key, array in weights.items()]
        return helper.make_graph(
            nodes, name, [], [helper.make_tensor_value_info(f"{name}3", TensorProto.FLOAT, None)], constants
        )

    net = Export()
    net.input("tokens", [1, 24], np.int64)
    return net.declared(
        net.node("If", net.input("cached", [1], bool), then_branch=branch("later"), else_branch=branch("first")), 3
    )


def decoder_samples(count, cached):
    random = np.random.default_rng(int(cached))
    return [{"tokens": random.integers(0, 1100, (1, 24)), "cached": np.array([cached])} for _ in range(count)]


def in_type(model, kind, float32_nodes=()):
    """The model in 16 bits throughout, but for the named nodes, which get Casts around them."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    dtype = helper.tensor_dtype_to_np_dtype(kind)
    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(dtype), tensor.name))
    for value in [*model.graph.input, *model.graph.output]:
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            value.type.tensor_type.elem_type = kind
    nodes = []
    for node in model.graph.node:
        before, after = [], []
        if node.name in float32_nodes:
            before = [
                helper.make_node("Cast", [each], [f"{each}_wide"], f"{each}_up", to=TensorProto.FLOAT)
                for each in node.input
            ]
            after = [helper.make_node("Cast", [f"{node.name}_wide"], node.output, f"{node.name}_down", to=kind)]
            node.input[:], node.output[:] = [each.output[0] for each in before], after[0].input
        nodes += [*before, node, *after]
    graph = helper.make_graph(nodes, "test", model.graph.input, model.graph.output, model.graph.initializer)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
