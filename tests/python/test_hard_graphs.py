"""Graphs that have made quantizers crash or write broken models."""

import os
import shutil
import subprocess
from pathlib import Path

import builders
import checks
import numpy as np
import onnx
import pytest
from builders import Builder
from onnx import TensorProto, helper, numpy_helper

import octile

EFFORTS = pytest.mark.parametrize("effort", ["quick", "standard"])


def check(model, feeds=None, *, least_db=28, integer=None, **options):
    feeds = feeds or builders.samples(model, 8)
    result = checks.quantize(model, feeds, **options)
    checks.assert_valid(model, result.to_onnx())
    assert checks.worst_db(model, result.to_onnx(), feeds, literal="target" in options) > least_db
    if "target" not in options:
        checks.assert_runs_as_planned(result)
    assert integer in (None, result.report.layers.integer)
    return result


def image(builder, channels=8):
    return builder.input("x", [1, channels, 6, 6])


@EFFORTS
@pytest.mark.parametrize("names", [("a", "b"), ("", ""), ("same", "same")])
def test_shared_weights_and_awkward_names(names, effort):
    builder = Builder()
    weight, bias = builder.weight(8, 8, 1, 1, scale=0.3), builder.weight(8)
    x = builder.node("Conv", image(builder), weight, bias)
    for taken in (f"{bias}_q", f"{bias}_scale", f"{weight}_dq", "x_q", "x_zero_point", f"{bias}_1"):
        builder.nodes.append(helper.make_node("Neg", [x], [taken], f"{taken[:-2]}_Q"))
        x = taken
    model = builder.model(builder.node("Conv", builder.node("Mul", x, builder.constant(np.float32(9))), weight, bias))
    model.graph.node[0].name, model.graph.node[-1].name = names

    feeds = builders.samples(model, 8)
    result = checks.quantize(model, feeds, effort=effort)

    checks.assert_valid(model, result.to_onnx())
    checks.assert_runs_as_planned(result)
    for index, node in enumerate(model.graph.node):  # the runtime refuses repeated names
        node.name = str(index)
    assert checks.worst_db(model, result.to_onnx(), feeds) > 28


@pytest.mark.parametrize("form", ["Constant", "Identity", "Transpose", "input"])
def test_hidden_weights_give_the_same_result(form):
    plain = builders.conv_net(2, 8)
    model = onnx.ModelProto()
    model.CopyFrom(plain)
    for weight in list(model.graph.initializer):
        name = weight.name
        if form == "input":
            model.graph.input.append(helper.make_tensor_value_info(name, weight.data_type, weight.dims))
        elif form == "Constant":
            model.graph.node.insert(0, helper.make_node(form, [], [name], value=weight))
            model.graph.initializer.remove(weight)
        else:
            array = numpy_helper.to_array(weight)
            weight.CopyFrom(numpy_helper.from_array(array.T if form == "Transpose" else array, name + "_stored"))
            model.graph.node.insert(0, helper.make_node(form, [weight.name], [name]))
    feeds = builders.samples(plain, 4)
    expected, actual = (checks.outputs(check(each, feeds, integer=2).to_onnx(), feeds) for each in (plain, model))
    np.testing.assert_array_equal(actual, expected)


@EFFORTS
def test_half_precision_keeps_its_interface(effort):
    builder = Builder()
    x = builder.input("x", [1, 8, 6, 6], np.float16)
    for _ in range(2):
        weight = builder.constant(builder.random.normal(0, 0.2, (8, 8, 3, 3)).astype(np.float16))
        x = builder.node("Relu", builder.node("Conv", x, weight))
    check(builder.model(x), integer=2, effort=effort, least_db=25)


def test_a_model_with_branches_may_have_hard_links(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        main (float[4, 256] x, bool flag) => (float[4, 256] y) {
            y = If (flag) <
                then_branch = yes () => (float[4, 256] a) { a = MatMul(x, w) },
                else_branch = no () => (float[4, 256] b) { b = Relu(x) }>
        }
    """)
    random = np.random.default_rng(0)
    weight = numpy_helper.from_array(random.normal(0, 0.1, (256, 256)).astype(np.float32), "w")
    helper.get_node_attr_value(model.graph.node[0], "then_branch").initializer.append(weight)
    onnx.save(model, tmp_path / "cached.onnx")
    os.link(tmp_path / "cached.onnx", tmp_path / "model.onnx")
    feeds = [{"x": random.standard_normal((4, 256), np.float32), "flag": np.array(True)} for _ in range(8)]

    result = checks.quantize(tmp_path / "model.onnx", feeds)

    assert checks.worst_db(model, result.to_onnx(), feeds) > 25


@EFFORTS
def test_bodies_are_quantized_and_an_untaken_branch_gets_dynamic_ranges(effort):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        main (float[4, 16] x, bool flag) => (float[4, 16] z) <int64 trips = {3}, bool always = {1}> {
            y = If (flag) <
                then_branch = yes () => (float[4, 16] a) { [taken] a = MatMul(x, w) },
                else_branch = no () => (float[4, 16] b) { [untaken] b = MatMul(x, w) }>
            z = Loop (trips, always, y) <body = step (int64 i, bool on, float[4, 16] s) => (bool go, float[4, 16] t) {
                go = Identity(on)
                [repeated] t = MatMul(s, w)
            }>
        }
    """)
    random = np.random.default_rng(0)
    model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.25, (16, 16)).astype(np.float32), "w"))
    feeds = [{"x": random.standard_normal((4, 16), np.float32), "flag": np.array(True)} for _ in range(8)]

    result = check(model, feeds, integer=3, effort=effort, least_db=25)

    assert result.plan.decision_of("untaken").precision == "dynamic"
    assert checks.worst_db(model, result.to_onnx(), [feeds[0] | {"flag": np.array(False)}]) > 22


@EFFORTS
@pytest.mark.parametrize("method", ["entropy", "percentile", "mse"])
def test_lengths_may_vary(method, effort):
    builder = Builder()
    model = builder.model(builder.dense(builder.input("x", [1, "tokens", 8]), 8, 8))
    tokens = builder.random.standard_normal((1, 2100, 8), np.float32)
    parts = [{"x": part} for part in np.split(tokens, [0, 300, 1000], axis=1)]

    result = check(model, parts, method=method, effort=effort, integer=1, least_db=20)

    if effort == "quick":
        assert result.plan.ranges["x"] == checks.quantize(model, [tokens], method=method).plan.ranges["x"]


@EFFORTS
def test_non_finite_activations_never_reach_a_scale(effort):
    builder = Builder()
    x, mask = builder.input("x", [1, 6, 8]), builder.input("mask", [1, 6, 1])
    y = builder.node("MatMul", builder.node("Div", x, mask, name="ratio"), builder.weight(8, 8))
    kept = builder.node("Cast", mask, to=TensorProto.BOOL)
    model = builder.model(builder.node("Where", kept, y, builder.constant(np.float32(0))))
    feeds = [feed | {"mask": np.float32([1, 1, 1, 1, 0, 0]).reshape(1, 6, 1)} for feed in builders.samples(model, 8)]
    for feed in feeds:
        feed["x"][0, 5] = 0

    with pytest.warns(UserWarning, match="NaN or infinity came up 128 times in 'ratio_out'"):
        result = check(model, feeds, method="minmax", effort=effort, integer=1)

    finite = np.array([feed["x"][0, :4] for feed in feeds])
    if effort == "quick":
        assert result.plan.ranges["ratio_out"] == (finite.min(), finite.max())


@EFFORTS
@pytest.mark.parametrize("options", [{}, {"target": "tensorrt"}, {"target": "npu"}])
def test_zeros_get_usable_scales(options, effort):
    builder = Builder()
    weights = builder.random.normal(0, 0.3, (8, 8, 1, 1)).astype(np.float32)
    weights[3] = 0
    live = builder.node("Conv", image(builder), builder.constant(weights), builder.weight(8))
    dead = builder.node("Relu", builder.node("Conv", "x", builder.constant(0 * weights)))
    model = builder.model(builder.node("Add", live, builder.conv(dead, 8, 8)))

    for quantizer in check(model, integer=3, effort=effort, **options).plan.quantizers:
        assert quantizer.kind == "bias" or np.all(quantizer.scales.astype(np.float16) > 0)


@EFFORTS
@pytest.mark.parametrize("op", ["Conv", "Gemm"])
def test_tiny_weights_leave_room_for_the_bias(op, effort):
    builder = Builder()
    shapes = {"Conv": ([1, 8, 6, 6], (8, 8, 3, 3), [8]), "Gemm": ([4, 8], (8, 8), [1, 8])}[op]
    bias = builder.constant(np.full(shapes[2], 5, np.float32))
    model = builder.model(builder.node(op, builder.input("x", shapes[0]), builder.weight(*shapes[1], scale=1e-7), bias))
    feeds = [{"x": builder.random.random(shapes[0], np.float32)} for _ in range(8)]

    result = check(model, feeds, integer=1, effort=effort, least_db=50)

    (codes,) = (each for each in checks.constants_of(result.to_onnx()).values() if each.dtype == np.int32)
    assert 2**20 < np.abs(codes).max() <= 1.01 * 2**30


@EFFORTS
@pytest.mark.parametrize("target", ["openvino", "tensorrt", "npu"])
@pytest.mark.parametrize(("inputs", "outputs"), [(3, 8), (4, 4)])
def test_conv_transpose_is_scaled_by_output_channel(inputs, outputs, target, effort):
    builder = Builder()
    weights = builder.random.normal(size=(inputs, outputs, 2, 2)) * 2.0 ** np.arange(outputs)[:, None, None]
    operands = [builder.constant(weights.astype(np.float32)), builder.weight(outputs)]
    model = builder.model(builder.node("ConvTranspose", image(builder, inputs), *operands, strides=[2, 2]))

    plan = check(model, integer=1, target=target, effort=effort, least_db=25, rewrites="none").plan

    (weight,) = (each for each in plan.quantizers if each.kind == "weight")
    assert weight.axis == 1
    if effort == "quick":
        # TensorRT's scales are float16 numbers.
        tolerance = 2**-10 if target == "tensorrt" else 1e-6
        np.testing.assert_allclose(weight.scales * weight.highest, np.abs(weights).max((0, 2, 3)), rtol=tolerance)


def test_external_data_is_found_from_any_folder(command, conv_data, tmp_path):
    (tmp_path / "models").mkdir()
    onnx.save(builders.conv_net(), tmp_path / "models/net.onnx", save_as_external_data=True, location="weights.bin")
    command("quantize", "models/net.onnx", "--data", conv_data, "--effort", "quick", "--quantize-all", "-o", "out.onnx")
    shutil.rmtree(tmp_path / "models")
    assert builders.sqnr(builders.conv_net(), tmp_path / "out.onnx", builders.samples(builders.conv_net(), 2)) > 25


@pytest.mark.parametrize("opset", [7, 9])
def test_old_opsets_are_really_converted(opset):
    builder = Builder()
    x = builder.node("Slice", builder.conv(image(builder), 8, 8), starts=[2], ends=[6], axes=[1])
    x = builder.node("Softmax", builder.node("Clip", builder.conv(x, 4, 8), min=-1.0, max=1.0), axis=1)
    builder.inputs += [helper.make_tensor_value_info(each.name, each.data_type, each.dims) for each in builder.weights]
    model = builder.model(x, opset=opset)
    check(model, [{"x": feed["x"]} for feed in builders.samples(model, 4)], integer=2)


@pytest.fixture
def operator_library(tmp_path):
    """tests/data/negate_operator.cc, compiled against the headers of the C++ dependencies."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    prefixes = [os.environ.get("OCTILE_DEPS_PREFIX"), *cache.glob("octile/deps-*")]
    headers = [path for prefix in prefixes if prefix for path in Path(prefix).glob("include/**/onnxruntime_c_api.h")]
    compiler = shutil.which(os.environ.get("CXX", "c++"))
    if not headers or not compiler:
        pytest.skip("needs a C++ compiler, and OCTILE_DEPS_PREFIX for ONNX Runtime's header")
    source, library = Path(__file__).parents[1] / "data/negate_operator.cc", tmp_path / "negate.so"
    subprocess.run([compiler, "-shared", "-fPIC", "-I", headers[0].parent, source, "-o", library], check=True)
    return library


def test_custom_operators_come_from_a_library(operator_library):
    reference = builders.conv_net(2, 8)
    reference.graph.node[1].op_type = "Neg"
    model = onnx.ModelProto()
    model.CopyFrom(reference)
    model.graph.node[1].op_type, model.graph.node[1].domain = "Negate", "org.example"
    model.opset_import.append(helper.make_opsetid("org.example", 1))
    feeds = builders.samples(reference, 8)
    with pytest.raises(octile.InputError, match="--op-library.*Negate"):
        checks.quantize(model, feeds)

    for effort in ("quick", "standard"):
        result = checks.quantize(model, feeds, op_library=operator_library, effort=effort)
        quantized = result.to_onnx()
        (custom,) = checks.nodes_of(quantized, "Negate")
        assert (custom.domain, result.report.layers.integer) == ("org.example", 2)
        custom.op_type, custom.domain = "Neg", ""
        assert checks.worst_db(reference, quantized, feeds) > 28


@EFFORTS
def test_sizes_may_depend_on_values(effort):
    builder = Builder()
    x = image(builder)
    boxes = builder.node("Transpose", builder.node("Reshape", builder.conv(x, 8, 4), builder.constant([1, 4, -1])))
    boxes = builder.node("Transpose", boxes, perm=[2, 0, 1])
    scores = builder.node("Reshape", builder.conv(x, 8, 1), builder.constant([1, 1, -1]))
    limits = [builder.constant([36]), builder.constant(np.float32([0.3])), builder.constant(np.float32([1.0]))]
    chosen = builder.node("NonMaxSuppression", boxes, scores, *limits)
    model = builder.model(
        builder.node("Gather", boxes, builder.node("Gather", chosen, builder.constant(2), axis=1), axis=1)
    )
    feeds = builders.samples(model, 16)

    result = checks.quantize(model, feeds, effort=effort)

    checks.assert_valid(model, result.to_onnx())
    assert result.report.layers.integer == 2
    counts = [len(checks.outputs(each, feeds)[0]) for each in (model, result.to_onnx())]
    assert counts[1] == pytest.approx(counts[0], rel=0.15)


@EFFORTS
@pytest.mark.parametrize("first", ["conv0", "conv1", "conv2"])
def test_a_partly_quantized_model_is_finished(first, effort):
    model = builders.conv_net(3, 8)
    feeds = builders.samples(model, 8)
    partly = checks.quantize(model, feeds, include=first).to_onnx()

    result = checks.quantize(partly, feeds, effort=effort)

    del partly.metadata_props[:]
    checks.assert_valid(partly, result.to_onnx())
    checks.assert_runs_as_planned(result)
    assert (result.plan.decision_of(first).cause, result.report.layers.integer) == ("inherited", 3)
    assert checks.worst_db(model, result.to_onnx(), feeds) > 26
    producers = checks.producers_of(result.to_onnx())
    for node in checks.nodes_of(result.to_onnx(), "QuantizeLinear"):
        assert node.input[0] == "image" or producers[node.input[0]].op_type != "DequantizeLinear"


def test_anothers_quantizer_is_not_merged_with_a_new_one():
    builder = Builder()
    parameters = [builder.constant(np.float32(0.1)), builder.constant(np.uint8(128))]
    x = builder.node("QuantizeLinear", builder.conv(image(builder), 8, 8), *parameters)
    x = builder.node("Identity", builder.node("DequantizeLinear", x, *parameters), name="kept")
    model = builder.model(builder.node("Conv", x, builder.weight(8, 8, 1, 1, scale=0.3), builder.weight(8, scale=5)))
    check(model, integer=2, exclude="kept", overrides=octile.Override("tensor:kept_out", range=(-20, 20)))


def test_functions_are_quantized_at_each_call():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17, "local": 1]>
        main (float[4, 2] x) => (float[4, 2] y) <float[2, 2] v = {10, -20, 30, 40}, float[2, 2] w = {4, 3, -2, 1}> {
            a = local.Dense<slope = 0.5>(x, v)
            y = local.Dense<slope = 0.1>(a, w)
        }
        <domain: "local", opset_import: ["": 17]>
        Dense <slope> (x, w) => (y) { p = MatMul(x, w)  y = LeakyRelu<alpha: float = @slope>(p) }
    """)
    check(model, integer=2)


@pytest.mark.parametrize("op", ["RandomNormalLike", "RandomUniformLike"])
def test_a_model_that_draws_noise_is_judged_on_equal_noise(op):
    builder = Builder()
    x = builder.conv(image(builder), 8, 8)
    model = builder.model(builder.conv(builder.node("Add", x, builder.node(op, x)), 8, 8))
    first, second = (checks.quantize(model, builders.samples(model, 8), effort="standard") for _ in range(2))
    assert first.report.sqnr_db > 28
    assert len(checks.nodes_of(first.to_onnx(), op)) == 1
    assert first.to_onnx() == second.to_onnx()


def test_gated_blocks_of_unknown_shape_do_not_inflate_the_memory_estimate():
    builder = Builder()
    x = image(builder)
    kept = builder.node("Reshape", builder.node("ReduceMax", x), builder.constant([1]))
    width = builder.node(
        "Cast", builder.node("Clip", kept, *[builder.constant(np.float32(8))] * 2), to=TensorProto.INT64
    )
    for _ in range(48):
        doubled = builder.conv(x, 8, 16, kernel=1)
        x = builder.node("Tanh", builder.node("Slice", doubled, builder.constant([0]), width, builder.constant([1])))
    model = builder.model(x)
    assert checks.quantize(model, builders.samples(model, 2), max_memory="200MB").report.layers.integer == 48


def test_layers_that_decide_a_length_stay_float():
    builder = Builder()
    hidden = builder.conv(image(builder), 8, 32, name="encoder")
    total = builder.node("ReduceSum", builder.node("Abs", builder.conv(hidden, 32, 1, name="duration")), keepdims=0)
    length = builder.node("Cast", builder.node("Ceil", total), to=TensorProto.INT64)
    frames = builder.node("Range", builder.constant(0), length, builder.constant(1))
    stretched = builder.node("Gather", hidden, builder.node("Mod", frames, builder.constant(6)), axis=3)
    model = builder.model(builder.conv(builder.conv(stretched, 32, 64, name="decoder"), 64, 64))
    result = octile.quantize(model, builders.samples(model, 8), effort="quick")
    precisions = {decision.node: decision.precision for decision in result.plan.decisions}
    assert [precisions[name] for name in ("encoder", "duration", "decoder")] == ["float", "float", "int8"]
    assert result.report.sqnr_db > 28


def test_equal_results_of_folding_are_stored_once():
    builder = Builder()
    x, table = builder.input("x", [64, 64]), builder.weight(64, 64)
    added = builder.node("Add", x, builder.node("Transpose", table))
    model = builder.model(builder.dense(builder.node("Mul", added, builder.node("Transpose", table)), 64, 8))
    assert check(model).to_onnx().ByteSize() < model.ByteSize() * 1.2
