"""Each target rule catches a model that breaks it, and the npu options give what they say."""

import json

import builders
import checks
import numpy as np
import onnx
import pytest

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")

CHANNELS = 16
INT8_ZERO = np.int8(0)


def pair(b, x, scale=0.1, zero_point=INT8_ZERO, **attributes):
    parameters = [b.constant(np.float32(scale))] + ([] if zero_point is None else [b.constant(zero_point)])
    codes = b.node("QuantizeLinear", x, *parameters, **attributes)
    return b.node("DequantizeLinear", codes, *parameters, **attributes)


def stored(b, codes, scales, zero_point=0, **attributes):
    parameters = b.constant(np.float32(scales)), b.constant(np.full(np.shape(scales), zero_point, codes.dtype))
    return b.node("DequantizeLinear", b.constant(codes), *parameters, **attributes)


def conv(
    *,
    before=(),
    op="Conv",
    code=INT8_ZERO + 50,
    weight_scale=0.01,
    weight_zero=0,
    axis=0,
    bias_scale=None,
    then=None,
    after=None,
):
    """One quantized convolution that TensorRT takes, unless an argument spoils it."""
    b = builders.Builder()
    x = pair(b, b.input("x", [1, CHANNELS, 4, 4]), **dict(before))
    attributes = {} if axis is None else {"axis": axis}
    weight = stored(b, np.full((CHANNELS, CHANNELS, 1, 1), code), [weight_scale] * CHANNELS, weight_zero, **attributes)
    codes = np.ones(CHANNELS, np.int32)
    bias = b.weight(CHANNELS) if bias_scale is None else stored(b, codes, [bias_scale] * CHANNELS, axis=0)
    y = b.node(op, x, weight, bias)
    y = b.node(then, y) if then else y
    return b.model(y if after is None else pair(b, y, **after), opset=21)


def product(weight):
    b = builders.Builder()
    return b.model(b.node("MatMul", b.input("x", [2, 48]), weight(b)), opset=21)


def blocks(size):
    return product(
        lambda b: stored(b, np.ones((48, 4), np.int8), np.ones((-(-48 // size), 4)), axis=0, block_size=size)
    )


def integer_product():
    b = builders.Builder()
    parameters = b.constant(np.float32(0.1)), b.constant(INT8_ZERO)
    codes = b.node("QuantizeLinear", b.input("x", [2, 4]), *parameters)
    weight = b.constant(np.ones((4, 4), np.int8))
    y = b.node("QLinearMatMul", codes, *parameters, weight, *parameters, *parameters)
    return b.model(b.node("DequantizeLinear", y, *parameters))


def computed_scale():
    b = builders.Builder()
    x = b.input("x", [2, 4])
    parameters = b.node("ReduceMax", x, keepdims=0), b.constant(INT8_ZERO)
    return b.model(b.node("DequantizeLinear", b.node("QuantizeLinear", x, *parameters), *parameters))


def joined(op, scale, **attributes):
    b = builders.Builder()
    inputs = pair(b, b.input("a", [1, 4])), pair(b, b.input("b", [1, 4]), scale)
    return b.model(pair(b, b.node(op, *inputs, **attributes)))


def broken(model, target):
    return {each.rule for each in octile.inspect(model, target=target).violations}


def unfused(model, target):
    return {each.rule for each in octile.inspect(model, target=target).unfused}


PER_CHANNEL = {"scale": [0.1] * CHANNELS, "zero_point": np.zeros(CHANNELS, np.int8), "axis": 1}
UNSIGNED = {"zero_point": np.uint8(0)}


@pytest.mark.parametrize(
    ("make", "rules"),
    [
        (conv, set()),
        (lambda: conv(op="ConvTranspose", axis=1), set()),
        (lambda: blocks(16), set()),
        (lambda: conv(before=UNSIGNED), {"type"}),
        (lambda: conv(before={"zero_point": np.int16(0)}), {"type"}),
        (lambda: conv(code=np.uint8(1)), {"type"}),
        (lambda: conv(before={"zero_point": np.int8(-128)}), {"zero_point"}),
        (lambda: conv(weight_zero=3), {"zero_point"}),
        (lambda: conv(before={"zero_point": None}), {"explicit_zero_point"}),
        (lambda: conv(op="ConvTranspose", axis=None), {"explicit_axis"}),
        (lambda: conv(axis=1), {"axis"}),
        (lambda: conv(op="ConvTranspose"), {"axis"}),
        (lambda: product(lambda b: stored(b, np.ones((48, 4), np.int8), [1] * 48, axis=0)), {"axis"}),
        (lambda: conv(before={"scale": 0}), {"scale"}),
        (lambda: conv(before={"scale": np.nan}), {"scale"}),
        (lambda: conv(before={"scale": np.inf}), {"scale"}),
        (lambda: conv(weight_scale=-0.01), {"scale"}),
        (lambda: conv(weight_scale=1e-9), {"scale"}),
        (lambda: conv(before=PER_CHANNEL), {"per_tensor"}),
        (lambda: conv(bias_scale=0.001), {"bias"}),
        (lambda: blocks(32), {"blocks"}),
        (integer_product, {"operator"}),
        (computed_scale, {"dynamic"}),
    ],
)
def test_tensorrt(make, rules):
    assert broken(make(), "tensorrt") == rules


def test_onnxruntime_violations():
    assert broken(conv(bias_scale=0.001), "onnxruntime") == set()
    assert broken(conv(bias_scale=0.004), "onnxruntime") == {"bias_scale"}
    assert broken(conv(code=np.int8(-65)), "onnxruntime") == {"weight_limit"}
    assert broken(conv(axis=1), "onnxruntime") == {"axis"}


@pytest.mark.parametrize(
    ("changes", "rules"),
    [
        ({}, set()),
        ({"then": "Relu"}, set()),
        ({"after": None}, {"ending"}),
        ({"then": "Relu", "after": {"zero_point": np.uint8(128)}}, {"clip"}),
        ({"then": "Tanh"}, {"not_fused"}),
        ({"op": "ConvTranspose", "axis": 1}, {"no_kernel"}),
    ],
)
def test_what_is_listed_as_unfused_is_what_onnxruntime_leaves_float(changes, rules):
    model = conv(**({"before": UNSIGNED, "after": UNSIGNED, "bias_scale": 0.001} | changes))
    assert unfused(model, "onnxruntime") == rules
    assert bool(checks.nodes_of(checks.optimised(model), "QLinearConv")) == (not rules)


def test_npu_violations(tmp_path):
    assert broken(joined("Add", 0.1), "npu") == set()
    assert broken(joined("Add", 0.2), "npu") == {"shared_scale"}
    assert broken(joined("Concat", 0.2, axis=1), "npu") == {"shared_scale"}
    assert broken(conv(), "npu") == {"bias"}
    assert unfused(builders.mlp(), "npu") == {"float"}
    target = tmp_path / "chip.json"
    target.write_text(json.dumps({"based_on": "npu", "power_of_two": True, "weights": {"granularity": "tensor"}}))
    assert broken(conv(bias_scale=0.001), target) == {"power_of_two", "per_tensor"}


def for_npu(**options):
    model = builders.residual_net()
    feeds = builders.samples(model, 4)
    result = octile.quantize(model, feeds, target="npu", effort="quick", **options)
    found = octile.inspect(result, target="npu")
    assert found.violations == found.unfused == []
    return model, feeds, result.to_onnx(), found.plan


def test_npu_per_tensor_weights_and_powers_of_two():
    model, feeds, quantized, _ = for_npu(per_tensor_weights=True, power_of_two=True)
    constants = checks.constants_of(quantized)
    scales = [constants[node.input[1]] for node in checks.nodes_of(quantized, "DequantizeLinear")]
    assert len(scales) == 21
    assert all(scale.size == 1 and np.frexp(scale)[0] == 0.5 for scale in scales)
    assert checks.worst_db(model, quantized, feeds, literal=True) > 20


def test_npu_16_bits():
    plan = for_npu(activations="int16")[3]
    assert {(each.kind, each.type) for each in plan.quantizers} == {
        ("activation", "int16"),
        ("weight", "int8"),
        ("bias", "int32"),
    }


def test_npu_integer_inputs_and_outputs():
    model, feeds, quantized, plan = for_npu(integer_io=True)
    ends = [*quantized.graph.input, *quantized.graph.output]
    assert [each.type.tensor_type.elem_type for each in ends] == [onnx.TensorProto.INT8] * 2
    first, last = (plan.quantizer_at(each.name) for each in ends)
    codes = np.clip(np.rint(feeds[0]["image"] / first.scales[0]) + first.zero_points[0], -128, 127).astype(np.int8)
    (result,) = checks.session(quantized, literal=True).run(None, {"image": codes})
    real = (result.astype(np.float32) - last.zero_points[0]) * last.scales[0]
    np.testing.assert_allclose(real, builders.run(model, feeds[0])[0], atol=6 * last.scales[0])


@pytest.mark.parametrize(
    ("name", "options"), [("yolox_nano", {}), ("yolox_nano", {"activations": "fp8"}), ("tbefn_180x320", {})]
)
def test_pretrained_models_pass_tensorrts_rules(shared, name, options):
    model = onnx.load(shared / "data" / "models" / f"{name}.onnx")
    result = checks.quantize(model, builders.samples(model, 1), target="tensorrt", no_verify=True, **options)
    found = octile.inspect(result, target="tensorrt")
    assert found.quantizers and found.violations == found.unfused == []
