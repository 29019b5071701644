"""What must hold of any quantized model, and what ONNX Runtime really makes of one."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import octile

INTEGER_KERNELS = {
    "QLinearConv",
    "QLinearMatMul",
    "QGemm",
    "MatMulInteger",
    "MatMulIntegerToFloat",
    "DynamicQuantizeMatMul",
}
FLOAT_KERNELS = {"Conv", "FusedConv", "ConvTranspose", "Gemm", "FusedGemm", "MatMul", "FusedMatMul"}


def quantize(model, feeds=None, **options):
    """Quickly, and with every layer integer that can be, unless the options say otherwise."""
    return octile.quantize(model, feeds, **({"effort": "quick", "quantize_all": True, "threads": 1} | options))


def graphs_of(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_of(attribute.g)


def nodes_of(model, *ops):
    """With those of bodies; all of them if no operator is named."""
    return [node for graph in graphs_of(model.graph) for node in graph.node if not ops or node.op_type in ops]


def constants_of(model):
    return {each.name: numpy_helper.to_array(each) for graph in graphs_of(model.graph) for each in graph.initializer}


def producers_of(model):
    return {name: node for node in nodes_of(model) for name in node.output}


def session(model, *, literal=False, optimised_path=""):
    """`literal` computes each node as written."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.optimized_model_filepath = str(optimised_path)
    if optimised_path:  # the last level only changes layouts, and turns other operators into convolutions
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    if literal:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def optimised(model):
    """The graph that ONNX Runtime runs."""
    with tempfile.TemporaryDirectory() as folder:
        session(model, optimised_path=Path(folder, "model.onnx"))
        return onnx.load(Path(folder, "model.onnx"))


def outputs(model, feeds, *, literal=False):
    """Each output, flat and joined over the feeds."""
    loaded = session(model, literal=literal)
    results = [loaded.run(None, feed) for feed in feeds]
    return [np.concatenate([each.ravel() for each in parts]).astype(np.float64) for parts in zip(*results, strict=True)]


def worst_db(reference, model, feeds, *, literal=False, least_power=0.0):
    """Signal over error of the worst output. A signal below `least_power` counts as that much."""
    pairs = zip(outputs(reference, feeds, literal=True), outputs(model, feeds, literal=literal), strict=True)
    ratios = [max(np.mean(a**2), least_power) / np.maximum(np.mean((a - b) ** 2), 1e-30) for a, b in pairs]
    return 10 * np.log10(np.min(ratios))


def assert_valid(original, model):
    onnx.checker.check_model(model, full_check=True)
    weights = {each.name for each in original.graph.initializer}
    assert list(model.graph.input) == [each for each in original.graph.input if each.name not in weights]
    assert list(model.graph.output) == list(original.graph.output)
    assert model.doc_string == original.doc_string
    assert all(entry in model.metadata_props for entry in original.metadata_props)
    names = [node.name for node in nodes_of(model)]
    assert all(names) and len(set(names)) == len(names)
    constants = constants_of(model)
    for node in nodes_of(model, "QuantizeLinear", "DequantizeLinear"):
        scales = constants[node.input[1]]
        assert np.all(np.isfinite(scales)) and np.all(scales > 0), node.name


def assert_runs_as_planned(result):
    """ONNX Runtime computes no layer in another precision than the plan's, and rounds no weight by itself."""
    running = optimised(result.to_onnx())
    layers = [each for each in result.plan.decisions if each.op in FLOAT_KERNELS]
    integer = sum(each.precision in ("int8", "dynamic") for each in layers)
    described = f"{[(each.node, each.precision) for each in layers]} run as {[n.op_type for n in nodes_of(running)]}"
    # The runtime may merge equal nodes, so there can be fewer.
    assert len(nodes_of(running, *INTEGER_KERNELS)) <= integer, described
    assert len(nodes_of(running, *FLOAT_KERNELS)) <= len(layers) - integer, described

    producers, constants = producers_of(running), constants_of(running)
    quantized = sum(each.precision == "int16" or each.precision.startswith("weights") for each in layers)
    makers = [producers.get(node.input[1]) for node in nodes_of(running, *FLOAT_KERNELS)]
    makers = [node for node in makers if node and node.op_type == "DequantizeLinear"]
    sources = [producers[node.input[0]].input[0] if node.input[0] in producers else node.input[0] for node in makers]
    assert sum(name in constants for name in sources) <= quantized, described
