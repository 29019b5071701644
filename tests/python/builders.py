"""Small seeded ONNX models and samples for tests."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


class Builder:
    """Each node has one output, named after it: the node "conv0" writes "conv0_out"."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.inputs, self.nodes, self.weights = [], [], []

    def input(self, name, shape, dtype=np.float32):
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape))
        return name

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"weight{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape, scale=1.0):
        return self.constant(self.random.normal(0, scale, shape).astype(np.float32))

    def node(self, op, *inputs, name=None, **attributes):
        name = name or f"{op.lower()}{sum(node.op_type == op for node in self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def conv(self, x, channels_in, channels_out, kernel=3, name=None):
        weight = self.weight(channels_out, channels_in, kernel, kernel, scale=(2 / channels_in) ** 0.5 / kernel)
        return self.node("Conv", x, weight, self.weight(channels_out, scale=0.1), name=name, pads=[kernel // 2] * 4)

    def dense(self, x, features_in, features_out, name=None):
        product = self.node("MatMul", x, self.weight(features_in, features_out, scale=features_in**-0.5), name=name)
        return self.node("Add", product, self.weight(features_out, scale=0.1))

    def model(self, *outputs, opset=17):
        """The outputs' types and shapes are inferred."""
        declared = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, declared, self.weights)
        opsets = [helper.make_opsetid("", opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets))
        model = onnx.shape_inference.infer_shapes(model, strict_mode=True)
        del model.graph.value_info[:]
        onnx.checker.check_model(model)
        return model


def conv_net(layers=3, channels=32, side=16, names=None):
    """image [batch, 3, side, side], then conv0, relu0, conv1 and so on, with no Relu after the last."""
    builder = Builder()
    x = builder.input("image", ["batch", 3, side, side])
    for index in range(layers):
        x = builder.conv(x, channels if index else 3, channels, name=names[index] if names else None)
        if index + 1 < layers:
            x = builder.node("Relu", x)
    return builder.model(x)


def residual_net(blocks=2, channels=32, side=16):
    """A stem, then blocks of two convolutions whose result add0, add1 and so on join to their input."""
    builder = Builder()
    x = builder.node("Relu", builder.conv(builder.input("image", ["batch", 3, side, side]), 3, channels))
    for _ in range(blocks):
        branch = builder.conv(builder.node("Relu", builder.conv(x, channels, channels)), channels, channels)
        x = builder.node("Relu", builder.node("Add", x, branch))
    return builder.model(builder.node("GlobalAveragePool", x))


def mlp(layers=2, features=128):
    """x [batch, features], then matmul0, add0, relu0, matmul1 and so on."""
    builder = Builder()
    x = builder.input("x", ["batch", features])
    for index in range(layers):
        x = builder.dense(builder.node("Relu", x) if index else x, features, features)
    return builder.model(x)


def weighted_conv_net(side=16):
    """Two inputs: image, and a scalar double w that scales the features between two convolutions."""
    builder = Builder()
    features = builder.node("Relu", builder.conv(builder.input("image", [1, 3, side, side]), 3, 32))
    weight = builder.node("Cast", builder.input("w", [], np.float64), to=onnx.TensorProto.FLOAT)
    return builder.model(builder.conv(builder.node("Mul", features, weight), 32, 32))


def samples(model, count, seed=0):
    """Normally distributed feeds, with 1 for each open dimension."""
    random = np.random.default_rng(seed)

    def array(tensor):
        shape = [dimension.dim_value or 1 for dimension in tensor.shape.dim]
        return random.normal(size=shape).astype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))

    return [{value.name: array(value.type.tensor_type) for value in model.graph.input} for _ in range(count)]


def save(model, path):
    onnx.save(model, path)
    return path


def save_samples(feeds, folder):
    folder.mkdir()
    for index, feed in enumerate(feeds):
        np.savez(folder / f"{index:04}.npz", **feed)
    return folder


def run(model, feed):
    """The outputs of a model, its bytes or its path, from ONNX Runtime."""
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"]).run(None, feed)


def sqnr(reference, model, feeds):
    """In decibels, of the first output over all feeds."""
    expected = np.concatenate([run(reference, feed)[0].ravel() for feed in feeds]).astype(np.float64)
    actual = np.concatenate([run(model, feed)[0].ravel() for feed in feeds])
    return 10 * np.log10(np.sum(expected**2) / max(np.sum((expected - actual) ** 2), 1e-30))
