"""A small text encoder, spelled as exporters spell it."""

import numpy as np
import onnx
from builders import Builder

WIDTH, VOCABULARY = 64, 1200


def number(builder, value):
    return builder.constant(np.float32(value))


def integers(builder, *values):
    return builder.constant(np.array(values, np.int64))


def norm(builder, x, spelled_out):
    gain, bias = (
        builder.constant(builder.random.uniform(0.5, 1.5, WIDTH).astype(np.float32)),
        builder.weight(WIDTH, scale=0.1),
    )
    if not spelled_out:
        return builder.node("LayerNormalization", x, gain, bias)
    centred = builder.node("Sub", x, builder.node("ReduceMean", x, axes=[-1]))
    variance = builder.node("ReduceMean", builder.node("Pow", centred, number(builder, 2)), axes=[-1])
    deviation = builder.node("Sqrt", builder.node("Add", variance, number(builder, 1e-5)))
    return builder.node("Add", builder.node("Mul", builder.node("Div", centred, deviation), gain), bias)


def gelu(builder, x):
    gate = builder.node("Add", builder.node("Erf", builder.node("Div", x, number(builder, 2**0.5))), number(builder, 1))
    return builder.node("Mul", builder.node("Mul", x, gate), number(builder, 0.5))


def attention(builder, x, mask, head_size):
    def heads(*order):
        split = builder.node(
            "Reshape", builder.dense(x, WIDTH, WIDTH), integers(builder, 0, 0, WIDTH // head_size, head_size)
        )
        return builder.node("Transpose", split, perm=order)

    scores = builder.node("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1), name="scores")
    scores = builder.node("Mul", scores, number(builder, head_size**-0.5))
    weights = builder.node("Softmax", mask(scores))
    mixed = builder.node("Transpose", builder.node("MatMul", weights, heads(0, 2, 1, 3), name="mix"), perm=[0, 2, 1, 3])
    return builder.dense(builder.node("Reshape", mixed, integers(builder, 0, 0, WIDTH)), WIDTH, WIDTH)


def masking(builder, length, by_choice):
    """A function that hides the padding from attention scores, by a Where or by a sum."""
    given = builder.node("Unsqueeze", builder.input("attention_mask", [1, length], np.int64), integers(builder, 1, 2))
    seen = builder.node("Cast", given, to=onnx.TensorProto.BOOL if by_choice else onnx.TensorProto.FLOAT)
    lowest = number(builder, np.finfo(np.float32).min)
    if by_choice:
        return lambda scores: builder.node("Where", seen, scores, lowest)
    hidden = builder.node("Mul", builder.node("Sub", number(builder, 1), seen), lowest)
    return lambda scores: builder.node("Add", scores, hidden)


def encoder(length="tokens", head_size=32, masked=True, spelled_out=False):
    """input_ids and attention_mask, then one block whose attention has the products "scores" and "mix"."""
    builder = Builder()
    ids = builder.input("input_ids", [1, length], np.int64)
    mask = masking(builder, length, by_choice=not spelled_out) if masked else lambda scores: scores
    kinds = builder.node(
        "Gather", builder.weight(2, WIDTH, scale=0.1), builder.node("Min", ids, builder.constant(np.int64(1)))
    )
    x = norm(
        builder, builder.node("Add", builder.node("Gather", builder.weight(VOCABULARY, WIDTH), ids), kinds), spelled_out
    )
    x = norm(builder, builder.node("Add", x, attention(builder, x, mask, head_size)), spelled_out)
    branch = builder.dense(gelu(builder, builder.dense(x, WIDTH, 4 * WIDTH)), 4 * WIDTH, WIDTH)
    x = norm(builder, builder.node("Add", x, branch), spelled_out)
    first = builder.node("Gather", x, builder.constant(np.int64(0)), axis=1)
    return builder.model(x, builder.dense(first, WIDTH, WIDTH), opset=13 if spelled_out else 17)


def sentences(lengths, masked=True):
    random = np.random.default_rng(0)
    return [
        {"input_ids": random.integers(1, VOCABULARY, (1, length))}
        | ({"attention_mask": np.ones((1, length), np.int64)} if masked else {})
        for length in lengths
    ]
