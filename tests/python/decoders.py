"""Tiny seeded language models, in the forms that exporters give them."""

import builders
import numpy as np
from onnx import TensorProto, helper

VOCABULARY, WIDTH, HEADS = 1024, 128, 4


def norm(builder, x):
    """A root-mean-square norm whose gain has a few large channels, as trained models have."""
    gain = np.exp(builder.random.normal(0, 0.8, WIDTH)).astype(np.float32)
    power = builder.node("ReduceMean", builder.node("Mul", x, x), axes=[-1])
    unit = builder.node("Div", x, builder.node("Sqrt", power))
    return builder.node("Mul", builder.constant(gain / np.sqrt(np.mean(gain**2))), unit)


def product(builder, x, inputs, outputs, name, scale=1.0):
    return builder.node("MatMul", x, builder.weight(inputs, outputs, scale=scale * inputs**-0.5), name=name)


def embedding(builder, size=VOCABULARY):
    """Rows lie near a space of few dimensions, so that the layers' inputs are correlated."""
    table = builder.random.normal(size=(size, 24)) @ builder.random.normal(size=(24, WIDTH)) / 5
    table = (table + builder.random.normal(0, 0.2, table.shape)).astype(np.float32)
    ids = builder.input("input_ids", ["batch", "sequence"], np.int64)
    name = builder.constant(table)
    return table, name, builder.node("Gather", name, ids, name="embed")


def feed_forward(builder, x, index, scale):
    normed = norm(builder, x)
    gate = builder.node("Sigmoid", product(builder, normed, WIDTH, 192, f"gate{index}"))
    hidden = builder.node("Mul", gate, product(builder, normed, WIDTH, 192, f"up{index}"))
    return builder.node("Add", x, product(builder, hidden, 192, WIDTH, f"down{index}", scale))


def tied_model(blocks=6, head="copy", loud=None, size=VOCABULARY):
    """Feed-forward blocks. The head reads a transposed `copy` of the table, a `transpose` of it, or its `own` weight.
    The block numbered `loud` adds far more to the stream than the others."""
    builder = builders.Builder()
    table, name, x = embedding(builder, size)
    for index in range(blocks):
        x = feed_forward(builder, x, index, 3.0 if index == loud else 0.4)
    weight = {
        "copy": lambda: builder.constant(table.T.copy()),
        "transpose": lambda: builder.node("Transpose", name),
        "own": lambda: builder.weight(WIDTH, size),
    }[head]()
    return builder.model(builder.node("MatMul", norm(builder, x), weight, name="head"))


def fused_decoder(blocks=2, head_size=WIDTH // HEADS):
    """With a key-value cache, and ONNX Runtime's own attention and norm operators."""
    builder = builders.Builder()
    table, _, x = embedding(builder, 8192)
    mask = builder.input("attention_mask", ["batch", "total_sequence"], np.int64)
    seen = builder.node("ReduceSum", mask, builder.constant(np.array([1])), keepdims=0)
    lengths = builder.node("Cast", builder.node("Sub", seen, builder.constant(np.int64(1))), to=TensorProto.INT32)
    total = builder.node("Gather", builder.node("Shape", mask), builder.constant(np.int64(1)))
    total = builder.node("Cast", total, to=TensorProto.INT32)
    presents = []
    for index in range(blocks):
        normed = builder.node("SimplifiedLayerNormalization", x, builder.weight(WIDTH), axis=-1)
        inputs = [product(builder, normed, WIDTH, WIDTH, f"{role}{index}") for role in "qkv"]
        shape = ["batch", HEADS, "past_sequence", head_size]
        inputs += [builder.input(f"past_key_values.{index}.{role}", shape) for role in ("key", "value")]
        outputs = [f"attended{index}", f"present.{index}.key", f"present.{index}.value"]
        heads = {"num_heads": HEADS, "kv_num_heads": HEADS}
        builder.nodes.append(
            helper.make_node("GroupQueryAttention", [*inputs, lengths, total], outputs, domain="com.microsoft", **heads)
        )
        presents += outputs[1:]
        x = builder.node("Add", x, product(builder, outputs[0], WIDTH, WIDTH, f"o{index}", 0.4))
        x = feed_forward(builder, x, index, 0.4)
    builder.nodes.append(helper.make_node("MatMul", [x, builder.constant(table.T.copy())], ["logits"], "head"))
    declared = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ["logits", *presents]]
    graph = helper.make_graph(builder.nodes, "decoder", builder.inputs, declared, builder.weights)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def tokens(count, seed=0, length=64):
    random = np.random.default_rng(seed)
    return [{"input_ids": random.integers(0, VOCABULARY, (1, length))} for _ in range(count)]
