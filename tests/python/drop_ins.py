"""What the tests of the drop-in modules share: a data reader, and what a caller can see of a model."""

import builders
import checks
import numpy as np
import onnx


class Reader:
    def __init__(self, feeds):
        self.feeds = feeds
        self.set_range(0, len(feeds))

    def get_next(self):
        return next(self.left, None)

    def __len__(self):
        return len(self.feeds)

    def set_range(self, start_index, end_index):
        self.left = iter(self.feeds[start_index:end_index])


def lookup_net(rows=2048, width=128, tied=False):
    """ids [1, 8], then gather0 and two dense layers. With `tied`, a head reads the table too."""
    builder = builders.Builder()
    table = builder.weight(rows, width)
    x = builder.dense(builder.node("Gather", table, builder.input("ids", [1, 8], np.int64)), width, width)
    x = builder.dense(builder.node("Relu", x), width, width)
    return builder.model(builder.node("MatMul", x, builder.node("Transpose", table)) if tied else x)


def lookups(count, rows=2048):
    return [{"ids": ids} for ids in np.random.default_rng(0).integers(0, rows, (count, 1, 8))]


def interface(model):
    """The names, types and shapes of the inputs and outputs."""
    return [(each.name, each.type) for each in (*model.graph.input, *model.graph.output)]


def weight_types(model):
    """The types of the large constants."""
    large = [each for each in model.graph.initializer if np.prod(each.dims) >= 2048 and len(each.dims) > 1]
    return {onnx.TensorProto.DataType.Name(each.data_type) for each in large}


def activation_grids(model):
    """The scale and zero point of each tensor that a QuantizeLinear reads."""
    constants = checks.constants_of(model)
    nodes = [node for node in checks.nodes_of(model, "QuantizeLinear") if node.input[0] not in constants]
    return {node.input[0]: (constants[node.input[1]], constants[node.input[2]]) for node in nodes}


def float_layers(model):
    """The names of the layers that read a float weight as it is."""
    constants = checks.constants_of(model)
    layers = checks.nodes_of(model, "Conv", "Gemm", "MatMul")
    return sorted(node.name for node in layers if node.input[1] in constants)
