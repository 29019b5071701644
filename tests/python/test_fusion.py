"""What the plan calls integer runs as integer on ONNX Runtime, and what it calls float stays float."""

import builders
import checks
import numpy as np
import pytest
from builders import Builder

import octile


def run(model, **options):
    """The result, and the graph that ONNX Runtime makes of it."""
    feeds = builders.samples(model, 6)
    result = checks.quantize(model, feeds, **options)
    checks.assert_valid(model, result.to_onnx())
    checks.assert_runs_as_planned(result)
    assert checks.worst_db(model, result.to_onnx(), feeds) > 22
    return result, checks.optimised(result.to_onnx())


def ops(model):
    return [node.op_type for node in checks.nodes_of(model)]


def assert_exact_weights(model, running, name):
    """One float kernel runs, on the weights of the node `name` as they came."""
    (layer,) = (node for node in model.graph.node if node.name == name)
    (kernel,) = checks.nodes_of(running, *checks.FLOAT_KERNELS)
    found = checks.constants_of(running)[kernel.input[1]]
    np.testing.assert_array_equal(found, checks.constants_of(model)[layer.input[1]])


def test_a_residual_network_is_one_integer_region():
    _, running = run(builders.residual_net())
    assert [ops(running).count(op) for op in ("QuantizeLinear", "QLinearConv", "QLinearAdd")] == [1, 5, 1]


def test_silu_pools_and_concat_stay_inside_the_region():
    builder = Builder()
    x = builder.conv(builder.input("x", [1, 8, 8, 8]), 8, 16)
    x = builder.node("Mul", x, builder.node("Sigmoid", x))
    pooled = builder.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)
    x = builder.node("Concat", builder.node("LeakyRelu", builder.conv(x, 16, 16)), pooled, axis=1)
    x = builder.node("Resize", x, "", builder.constant(np.float32([1, 1, 2, 2])))
    _, running = run(builder.model(builder.conv(x, 32, 8)))
    assert (ops(running).count("QuantizeLinear"), ops(running).count("DequantizeLinear")) == (1, 1)


STEPS = {
    "nothing": lambda builder, x: x,
    "Relu": lambda builder, x: builder.node("Relu", x),
    "MaxPool": lambda builder, x: builder.node("MaxPool", x, kernel_shape=[2, 2]),
    "Transpose": lambda builder, x: builder.node("Transpose", x, perm=[0, 1, 3, 2]),
}


@pytest.mark.parametrize("sides", [(8, 8), ("height", "width")])
@pytest.mark.parametrize("after", STEPS)
@pytest.mark.parametrize("before", ["nothing", "MaxPool"])
def test_an_excluded_conv_between_integer_ones_keeps_its_weights(before, after, sides):
    builder = Builder()
    padded = builder.node("Pad", builder.input("x", ["batch", 8, *sides]), builder.constant([0, 0, 2, 2] * 2))
    x = STEPS[before](builder, builder.conv(padded, 8, 16))
    x = STEPS[after](builder, builder.conv(x, 16, 16, name="kept"))
    model = builder.model(builder.conv(x, 16, 8))

    _, running = run(model, exclude="kept")

    assert ops(running).count("QLinearConv") == 2
    assert_exact_weights(model, running, "kept")
    assert ops(running).count("Sum") == (sides != (8, 8)) + (after == "MaxPool")  # these are the guards that copy


def test_a_batch_norm_that_the_runtime_folds_does_not_expose_the_conv():
    builder = Builder()
    x = builder.conv(builder.conv(builder.input("x", [1, 8, 8, 8]), 8, 8), 8, 8, name="kept")
    ones, zeros = builder.constant(np.ones(8, np.float32)), builder.constant(np.zeros(8, np.float32))
    model = builder.model(builder.conv(builder.node("BatchNormalization", x, ones, zeros, zeros, ones), 8, 8))
    assert ops(run(model, exclude="kept")[1]).count("QLinearConv") == 2


def test_a_float_pool_does_not_run_on_codes():
    builder = Builder()
    x = builder.node("MaxPool", builder.conv(builder.input("x", [1, 3, 8, 8]), 3, 8), kernel_shape=[2, 2])
    _, running = run(builder.model(builder.conv(x, 8, 8)), exclude="conv0")
    assert ops(running).index("MaxPool") < ops(running).index("QuantizeLinear")


@pytest.mark.parametrize(("dilation", "kernel"), [(1, "QLinearAveragePool"), (2, "AveragePool")])
def test_a_pool_with_dilations_loads(dilation, kernel):
    builder = Builder()
    x = builder.conv(builder.input("x", [1, 3, 8, 8]), 3, 8)
    x = builder.node("AveragePool", x, kernel_shape=[2, 2], dilations=[dilation] * 2)
    assert kernel in ops(run(builder.model(builder.conv(x, 8, 8), opset=19))[1])


def test_conv_transpose_keeps_its_weights():
    builder = Builder()
    x = builder.conv(builder.input("x", [1, 8, 6, 6]), 8, 8)
    x = builder.node("ConvTranspose", x, builder.weight(8, 8, 2, 2, scale=0.3), strides=[2, 2], name="up")
    model = builder.model(builder.conv(x, 8, 8))
    assert_exact_weights(model, run(model)[1], "up")


@pytest.mark.parametrize("op", ["Gemm", "MatMul"])
def test_an_excluded_product_keeps_its_weights(op):
    builder = Builder()
    x = builder.conv(builder.input("x", [1, 8, 4, 4]), 8, 8)
    x = builder.node("Reshape", x, builder.constant([8, 16] if op == "Gemm" else [1, 8, 16]))
    if op == "Gemm":
        x = builder.node("Gemm", x, builder.weight(16, 16, scale=0.25), builder.weight(16), name="kept")
    else:
        x = builder.dense(x, 16, 16, name="kept")
    model = builder.model(builder.conv(builder.node("Reshape", x, builder.constant([1, 8, 4, 4])), 8, 8))
    assert_exact_weights(model, run(model, exclude="kept")[1], "kept")


def test_a_weights_only_conv_computes_in_float():
    result, running = run(builders.conv_net(), overrides=octile.Override("conv1", precision="weights8"))
    (kernel,) = checks.nodes_of(running, *checks.FLOAT_KERNELS)
    (quantizer,) = (site.quantizer for site in result.plan.sites if site.readers == [("conv1", 1)])
    codes = checks.constants_of(running)[kernel.input[1]] / quantizer.scales[:, None, None, None]
    np.testing.assert_allclose(codes, np.round(codes), atol=1e-4)
    assert np.round(np.abs(codes).max()) == 127


@pytest.mark.parametrize("op", ["Add", "Sigmoid", "Softmax", "AveragePool"])
def test_other_excluded_operators_stay_float(op):
    builder = Builder()
    x = builder.conv(builder.input("x", [1, 8, 6, 6]), 8, 8)
    operands = [x, builder.conv(x, 8, 8)] if op == "Add" else [x]
    x = builder.node(op, *operands, name="kept", **({"kernel_shape": [2, 2]} if op == "AveragePool" else {}))
    assert op in ops(run(builder.model(builder.conv(x, 8, 8)), exclude="kept")[1])


@pytest.mark.parametrize("shape", [[4, 32], ["rows", 32], [2, 5, 32], ["batch", "tokens", 32], [1, 2, 5, 32]])
@pytest.mark.parametrize("activation", ["Relu", "Tanh"])
@pytest.mark.parametrize("bias", [True, False])
def test_matmul_stays_integer_before_float_readers(shape, activation, bias):
    builder = Builder()
    x = builder.input("x", shape)
    x = builder.dense(x, 32, 32) if bias else builder.node("MatMul", x, builder.weight(32, 32))
    _, running = run(builder.model(builder.node("Neg", builder.node(activation, x))))
    assert len(checks.nodes_of(running, *checks.INTEGER_KERNELS)) == 1
    assert "Sum" not in ops(running)


def test_a_product_that_is_an_output_and_feeds_a_relu_stays_integer():
    builder = Builder()
    x = builder.dense(builder.input("x", [4, 32]), 32, 32)
    _, running = run(builder.model(x, builder.node("Neg", builder.node("Relu", x))))
    assert "QGemm" in ops(running)


def test_a_matmul_with_integer_and_float_readers_stays_integer():
    builder = Builder()
    x = builder.node("MatMul", builder.input("x", [1, 4, 32]), builder.weight(32, 32, scale=0.2))
    model = builder.model(builder.node("Add", x, builder.node("MatMul", x, builder.weight(32, 32, scale=0.2))))
    assert len(checks.nodes_of(run(model)[1], *checks.INTEGER_KERNELS)) == 2


@pytest.mark.parametrize(
    ("low", "high", "options", "absorbed"),
    [
        (0, 6, {}, True),
        (0, 1, {}, True),
        (-1, 1.5, {}, True),
        (0.25, 2, {}, False),
        (-2, -0.25, {}, False),
        (0, 1, {"symmetric_activations": True}, True),
        (-0.5, 1.5, {"symmetric_activations": True}, None),
        (0, 1.5, {"power_of_two": True}, None),
    ],
)
def test_a_clip_is_absorbed_only_where_saturation_equals_it(low, high, options, absorbed):
    builder = Builder()
    x = builder.conv(builder.input("x", [1, 8, 8, 8]), 8, 8)
    clipped = builder.node("Clip", x, builder.constant(np.float32(low)), builder.constant(np.float32(high)))
    model = builder.model(builder.conv(clipped, 8, 8))

    result, _ = run(model, **options)

    if "Clip" not in ops(result.to_onnx()):
        quantizer = result.plan.quantizer_at(clipped)
        ends = (np.array([0, 255]) - quantizer.zero_points[0]).astype(np.float32) * quantizer.scales[0]
        assert low <= ends[0] < ends[1] <= high
    assert absorbed in (None, "Clip" not in ops(result.to_onnx()))


def test_sixteen_bits_by_scope_leave_the_other_layers_fused():
    result, running = run(builders.conv_net(layers=4), overrides=octile.Override("conv1", precision="int16"))
    assert ops(running).count("QLinearConv") == 3
    assert result.plan.quantizer_at("relu1_out").type == "uint16"


def test_a_matmul_before_a_sixteen_bit_one_stays_fused():
    builder = Builder()
    x = builder.node("MatMul", builder.input("x", [1, 4, 32]), builder.weight(32, 32, scale=0.2))
    model = builder.model(builder.node("MatMul", x, builder.weight(32, 32, scale=0.2)))
    _, running = run(model, overrides=octile.Override("matmul1", precision="int16"))
    assert len(checks.nodes_of(running, *checks.INTEGER_KERNELS)) == 1
