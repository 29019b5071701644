"""Seeded faults in graphs. As a program, it runs the seeds from FIRST up to END through octile."""

import contextlib
import functools
import random
import sys
import warnings

import builders
import numpy as np
import onnx
from onnx import helper, numpy_helper

import octile


def convolutions():
    b = builders.Builder()
    x = b.node("Pad", b.input("image", [1, 3, 6, 6]), b.constant(np.array([0, 0, 1, 1] * 2)))
    x = b.conv(x, 3, 16)
    x = b.node("BatchNormalization", x, b.weight(16), b.weight(16), b.weight(16), b.constant(np.ones(16, np.float32)))
    x = b.node("Clip", x, b.constant(np.float32(0)), b.constant(np.float32(6)))
    y = b.node("PRelu", b.node("Mul", b.conv(x, 16, 16), b.weight(16, 1, 1)), b.weight(16, 1, 1))
    x = b.node("Concat", b.node("Add", x, y), b.node("Mul", y, b.node("Sigmoid", y)), axis=1)
    x = b.node("ConvTranspose", b.node("MaxPool", x, kernel_shape=[2, 2]), b.weight(32, 16, 2, 2), b.weight(16))
    x = b.node("Resize", x, "", b.constant(np.array([1, 1, 2, 2], np.float32)))
    x = b.node("Flatten", b.node("GlobalAveragePool", b.node("Relu", x)))
    return b.model(b.node("Softmax", b.node("Gemm", x, b.weight(32, 16), b.weight(32), transB=1)), opset=13)


def attention():
    b = builders.Builder()
    x = b.node("Gather", b.weight(40, 32), b.input("ids", [1, 4], np.int64))
    x = b.node("LayerNormalization", x, b.weight(32), b.weight(32))
    scores = b.node("MatMul", b.dense(x, 32, 32), b.node("Transpose", b.dense(x, 32, 32), perm=[0, 2, 1]))
    x = b.node("MatMul", b.node("Softmax", b.node("Div", scores, b.constant(np.float32(4)))), x)
    x = b.node("Reshape", b.dense(x, 32, 32), b.constant(np.array([4, 1, 32])))
    x = b.node("LSTM", x, b.weight(1, 64, 32), b.weight(1, 64, 16), b.weight(1, 128), hidden_size=16)
    x = b.node("Slice", x, b.constant(np.array([0])), b.constant(np.array([2])))
    return b.model(b.dense(b.node("Squeeze", x, b.constant(np.array([1]))), 16, 16))


def feeds_for(model):
    return [{name: np.abs(array) for name, array in feed.items()} for feed in builders.samples(model, 2)]


@functools.cache
def subjects():
    """Float models, and octile's own results in each of their forms."""
    floats = [convolutions(), attention()]
    quick = {"effort": "quick", "quantize_all": True, "no_verify": True}
    results = [
        octile.quantize(floats[0], feeds_for(floats[0]), **quick),
        octile.quantize(floats[0], feeds_for(floats[0]), format="qoperator", **quick),
        octile.quantize(floats[1], mode="dynamic", **quick),
        octile.quantize(floats[1], mode="weights4", **quick),
    ]
    return floats + floats + [result.to_onnx() for result in results]


def break_node(graph, chance):
    node = chance.choice([node for node in graph.node if node.input and node.output])
    side = node.input if chance.random() < 0.85 else node.output
    at = chance.randrange(len(side))
    fault = chance.choice(["drop", "empty", "cut", "repeat", "swap", "attributes"])
    if fault == "drop":
        del side[at]
    elif fault == "empty":
        side[at] = ""
    elif fault == "cut":
        del side[at:]
    elif fault == "repeat":
        node.input.append(node.input[0])
    elif fault == "swap":
        side[0], side[at] = side[at], side[0]
    else:
        del node.attribute[:]
    return f"{fault} {at} of {node.op_type} {node.name}"


def break_weight(graph, chance):
    weight = chance.choice(graph.initializer)
    array = np.atleast_1d(numpy_helper.to_array(weight))
    if chance.random() < 0.3:
        array = array.astype(np.float32).astype(chance.choice(["int8", "int64", "float16", "float64", "bool"]))
    else:
        shapes = [(), (0,), (1,), (array.size,), (1, *array.shape), (*array.shape, 1), array.shape[1:]]
        shapes += [array.shape[::-1], (0, *array.shape[1:]), (*array.shape[:-1], 0), (3, *array.shape[1:])]
        array = np.resize(array, chance.choice(shapes))
    weight.CopyFrom(numpy_helper.from_array(array, weight.name))
    if chance.random() < 0.3:  # behind a node, the fault shows only once constants are folded
        name, weight.name = weight.name, f"{weight.name}_stored"
        graph.node.insert(0, helper.make_node("Identity", [weight.name], [name]))
    return f"{weight.name} becomes {array.dtype} {array.shape}"


def try_everything(model, feeds):
    """How many calls refused the model. Any error but a refusal is a fault of octile's, and escapes."""
    calls = [functools.partial(octile.inspect, model, target=target) for target in ("onnxruntime", "npu")]
    calls += [functools.partial(octile.draw, model), functools.partial(octile.dry_run, model)]
    calls += [functools.partial(octile.quantize, model, feeds, mode="static", effort="quick", no_verify=True)]
    for mode in ("dynamic", "weights8", "weights4"):
        calls.append(functools.partial(octile.quantize, model, mode=mode, quantize_all=True, no_verify=True))
    refusals = len(calls)
    for call in calls:
        with contextlib.suppress(octile.InputError, octile.LimitError):
            call()
            refusals -= 1
    return refusals


def main(first, end):
    warnings.simplefilter("ignore")
    for seed in range(first, end):
        chance = random.Random(seed)
        subject = subjects()[seed % len(subjects())]
        model = onnx.ModelProto.FromString(subject.SerializeToString())
        print(seed, chance.choice([break_node, break_weight, break_weight])(model.graph, chance), end=": ", flush=True)
        print("refused" if try_everything(model.SerializeToString(), feeds_for(subject)) else "accepted", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
