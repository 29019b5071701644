"""Results that are known to come out slower than float, or to be refused by their target."""

import builders
import checks
import numpy as np
import pytest
from builders import Builder


def branches():
    builder = Builder()
    x = builder.input("x", [1, 32, 8, 8])
    left, right = (builder.node("Relu", builder.conv(x, 32, 32)) for _ in range(2))
    x = builder.node("Concat", builder.node("Add", left, right), builder.node("Mul", left, right), axis=1)
    return builder.model(builder.conv(x, 64, 32))


def test_small_isolated_layers_stay_float():
    builder = Builder()
    x = builder.input("x", [1, 4, 32, 32])
    for _ in range(4):
        x = builder.node("Softplus", builder.conv(x, 4, 4, kernel=1))
    model = builder.model(x)

    result = checks.quantize(model, builders.samples(model, 4), quantize_all=False)

    assert result.report.layers.integer == 0
    assert {each.cause for each in result.plan.decisions if each.layer} == {"slower"}
    assert not checks.nodes_of(result.to_onnx(), "QuantizeLinear")
    assert result.report.verification.quantized_ms > 0


@pytest.mark.parametrize("kernel", [(3,), (3, 3)])
def test_dynamic_mode_leaves_convolutions_alone(kernel):
    builder = Builder()
    x = builder.node("Conv", builder.input("x", [1, 16, *(8 for _ in kernel)]), builder.weight(16, 16, *kernel))
    model = builder.model(builder.dense(x, 6, 8))

    result = checks.quantize(model, mode="dynamic")

    conv = result.plan.decision_of("conv0")
    assert conv.precision == "float" and "slower than float" in conv.reason
    assert result.plan.decision_of("matmul0").precision == "dynamic"
    checks.assert_runs_as_planned(result)
    assert checks.worst_db(model, result.to_onnx(), builders.samples(model, 2)) > 28


def test_tensorrt_gets_one_scale_across_a_concat():
    builder = Builder()
    x = builder.input("x", [1, 32, 8, 8])
    left, right = (builder.node("Relu", builder.conv(x, 32, 32)) for _ in range(2))
    joined = builder.node("Concat", left, right, axis=1)
    model = builder.model(builder.conv(joined, 64, 32), builder.conv(left, 32, 32))

    plan = checks.quantize(model, builders.samples(model, 4), target="tensorrt").plan

    assert {site.value for site in plan.quantizer_at(joined).sites} == {left, right, joined}


@pytest.mark.parametrize("effort", ["quick", "standard"])
def test_tensorrt_gets_float_biases_and_no_zero_points(effort):
    builder = Builder()
    table = builder.constant(builder.random.uniform(1, 3, (50, 32)).astype(np.float32))
    x = builder.node("Gather", table, builder.input("ids", [1, 8], np.int64))
    x = builder.node("MatMul", x, builder.constant(builder.random.uniform(0, 1, (32, 32)).astype(np.float32)))
    model = builder.model(builder.node("Conv", x, builder.weight(16, 8, 3), builder.weight(16)))
    feeds = [{"ids": builder.random.integers(0, 50, (1, 8))} for _ in range(8)]

    quantized = checks.quantize(model, feeds, target="tensorrt", effort=effort).to_onnx()

    constants, pairs = checks.constants_of(quantized), checks.nodes_of(quantized, "DequantizeLinear")
    # The table is looked up before it is scaled, so it has no DequantizeLinear.
    assert len(pairs) == 4
    assert all(constants[node.input[2]].dtype == np.int8 and not constants[node.input[2]].any() for node in pairs)
    assert constants[checks.nodes_of(quantized, "Conv")[0].input[2]].dtype == np.float32
    assert checks.worst_db(model, quantized, feeds, literal=True) > 28


def test_the_check_keeps_a_relu_before_fp8():
    model = builders.conv_net()
    assert checks.quantize(model, builders.samples(model, 4), target="tensorrt", activations="fp8").report.sqnr_db > 18


@pytest.mark.parametrize("target", ["onnxruntime", "openvino"])
def test_the_default_form_loads_in_openvino(target):
    openvino = pytest.importorskip("openvino")
    model = branches()
    feeds = builders.samples(model, 4)
    result = checks.quantize(model, feeds, target=target)

    core = openvino.Core()
    compiled = core.compile_model(core.read_model(result.to_bytes()), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    assert {node.domain for node in checks.nodes_of(result.to_onnx())} == {""}
    expected = builders.run(model, feeds[0])[0]
    assert np.linalg.norm(compiled(feeds[0])[0] - expected) < 0.06 * np.linalg.norm(expected)


@pytest.mark.parametrize("op", ["Mul", "Add"])
@pytest.mark.parametrize("rank", [2, 3, 4])
def test_openvino_applies_each_channels_constant_after_a_reshape_to_computed_sizes(rank, op):
    openvino = pytest.importorskip("openvino")
    builder = Builder()
    ones = [1] * (rank - 2)
    x = builder.node("Softplus", builder.input("x", ["batch", "heads", 8, *[5] * (rank - 2)]))
    x = builder.node("Reshape", x, builder.constant(np.int64([0, -1, *[5] * (rank - 2)])))
    x = builder.node(op, x, builder.constant(np.linspace(0.5, 3, 32, dtype=np.float32).reshape(32, *ones)))
    model = builder.model(builder.node("Conv" if ones else "Gemm", x, builder.weight(32, 32, *ones)))
    random = np.random.default_rng(0)
    feeds = [{"x": random.normal(size=(2, 4, 8, *[5] * (rank - 2))).astype(np.float32)} for _ in range(8)]

    result = checks.quantize(model, feeds, target="openvino")

    core = openvino.Core()
    compiled = core.compile_model(core.read_model(result.to_bytes()), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    expected = builders.run(model, feeds[0])[0]
    assert result.report.layers.integer == 1
    assert np.linalg.norm(compiled(feeds[0])[0] - expected) < 0.04 * np.linalg.norm(expected)
