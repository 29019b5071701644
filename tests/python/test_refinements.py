"""Each refinement earns its place on a model that needs it, measured on samples that octile never saw."""

import builders
import checks
import numpy as np
import pytest

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")

REFINEMENTS = ["bias_correction", "rounding", "ranges", "equalisation", "repair"]


def only(*kept):
    return {"without": [name for name in REFINEMENTS if name not in kept]}


def gain(model, feeds, held_out, refinement, **options):
    def db(*kept):
        return checks.worst_db(model, octile.quantize(model, feeds, **only(*kept), **options).to_onnx(), held_out)

    return db(refinement) - db()


def smooth_feeds(count, seed, channels=32, side=12):
    """Neighbouring channels and pixels are alike, as in real features."""
    random = np.random.default_rng(seed)
    shape = (1, channels, side, side)
    return [
        {"x": (random.normal(size=(1, 1, side, side)) + 0.1 * random.normal(size=shape)).astype(np.float32)}
        for _ in range(count)
    ]


def uneven_convs():
    """The first layer's channels span a range of 1 to 100, and the second undoes that."""
    builder = builders.Builder()
    sizes = np.geomspace(0.01, 1, 32).astype(np.float32)
    first, second = (builder.random.normal(0, 0.06, (32, 32, 3, 3)).astype(np.float32) for _ in range(2))
    x = builder.node("Conv", builder.input("x", [1, 32, 12, 12]), builder.constant(first * sizes[:, None, None, None]))
    x = builder.node("Conv", builder.node("Relu", x), builder.constant(second / sizes[None, :, None, None]))
    return builder.model(x)


def layer_norm_with_outliers():
    builder = builders.Builder()
    gamma, beta = np.ones(128, np.float32), np.zeros(128, np.float32)
    gamma[:2], beta[:2] = 30, 100
    weight = builder.random.normal(0, 0.1, (128, 128)).astype(np.float32)
    weight[:2] /= 100
    x = builder.node("LayerNormalization", builder.input("x", [1, 24, 128]), *map(builder.constant, (gamma, beta)))
    product = builder.node("MatMul", x, builder.constant(weight))
    return builder.model(builder.node("Add", product, builder.weight(128, scale=0.1)))


def one_harmful_layer():
    """Six matrix products. Half of what "harmful" reads is a thousand times larger than what it needs."""
    builder = builders.Builder()
    x = builder.input("x", [1, 32, 256])
    for _ in range(3):
        x = builder.node("Tanh", builder.dense(x, 256, 256))
    x = builder.node("Concat", x, builder.node("Mul", x, builder.constant(np.float32(1000))), axis=-1)
    weight = np.concatenate([builder.random.normal(0, 1 / 16, (256, 256)), np.zeros((256, 256))]).astype(np.float32)
    x = builder.node("MatMul", x, builder.constant(weight), name="harmful")
    for _ in range(2):
        x = builder.dense(builder.node("Tanh", x), 256, 256)
    return builder.model(x)


@pytest.mark.parametrize("target", ["onnxruntime", "openvino"])
def test_compensated_rounding_cancels_errors_on_correlated_inputs(target):
    builder = builders.Builder()
    model = builder.model(builder.conv(builder.input("x", [1, 32, 12, 12]), 32, 32))
    feeds, held_out = smooth_feeds(32, 0), smooth_feeds(8, 1)
    assert gain(model, feeds, held_out, "rounding", target=target, quantize_all=True, per_tensor_weights=True) > 1.5


def test_bias_correction_removes_the_mean_error_at_quick_effort():
    builder = builders.Builder()
    model = builder.model(builder.dense(builder.input("x", [16, 256]), 256, 64))
    feeds = [{"x": feed["x"] * 0.05 + 1} for feed in builders.samples(model, 12)]
    plain = checks.quantize(model, feeds[:8], without=["bias_correction"])
    corrected = checks.quantize(model, feeds[:8])
    before, after = (checks.worst_db(model, each.to_onnx(), feeds[8:]) for each in (plain, corrected))
    assert after > before + 10


@pytest.mark.parametrize("make", [uneven_convs, layer_norm_with_outliers])
def test_equalisation_folds_into_weights_and_adds_no_node(make):
    model = make()
    feeds, held_out = builders.samples(model, 48), builders.samples(model, 8, seed=1)
    assert gain(model, feeds, held_out, "equalisation", quantize_all=True) > 10
    assert not checks.nodes_of(octile.quantize(model, feeds, quantize_all=True).to_onnx(), "Mul")


def test_equalisation_heeds_a_channel_that_only_one_row_reads():
    builder = builders.Builder()
    sizes = np.geomspace(0.01, 1, 128).astype(np.float32)
    first = builder.random.normal(0, 0.2, (128, 32, 1, 1)).astype(np.float32) * sizes[:, None, None, None]
    x = builder.node("Relu", builder.node("Conv", builder.input("x", [1, 32, 12, 12]), builder.constant(first)))
    model = builder.model(builder.node("Conv", x, builder.constant(np.diag(1 / sizes)[:, :, None, None])))
    feeds, held_out = builders.samples(model, 48), builders.samples(model, 8, seed=1)
    assert gain(model, feeds, held_out, "equalisation", quantize_all=True) > 10


def kept_steps(result):
    return [step.name for step in result.report.refinements if step.kept]


@pytest.mark.parametrize(("count", "equalised"), [(3, False), (4, True)])
def test_equalisation_needs_four_samples_and_rounding_does_not(count, equalised):
    model = uneven_convs()
    kept = kept_steps(octile.quantize(model, builders.samples(model, count), quantize_all=True))
    assert ("equalisation" in kept) == equalised
    assert "rounding" in kept


@pytest.mark.parametrize(("spread", "added"), [(100, 1), (1, 0)])
def test_a_convolution_after_a_float_activation_gets_a_mul_only_if_that_gains_much(spread, added):
    builder = builders.Builder()
    sizes = np.geomspace(1 / spread, 1, 64).astype(np.float32)[None, :, None, None]
    weight = builder.random.normal(0, 0.06, (64, 64, 3, 3)).astype(np.float32) / sizes
    x = builder.node("Softsign", builder.input("x", [1, 64, 12, 12]))
    model = builder.model(builder.node("Conv", x, builder.constant(weight)))
    feeds = [{"x": feed["x"] * sizes} for feed in builders.samples(model, 40)]
    result = octile.quantize(model, feeds[8:], quantize_all=True).to_onnx()
    assert len(checks.nodes_of(result, "Mul")) == added
    assert checks.worst_db(model, result, feeds[:8]) > 30


def test_a_model_with_few_large_samples_is_equalised_and_rounded():
    """The work that so few layers are allowed would pay for under four runs, so there are no trials."""
    builder = builders.Builder()
    sizes = np.geomspace(0.01, 1, 64).astype(np.float32)
    first, second = (builder.random.normal(0, 0.02, (64, 64, 7, 7)).astype(np.float32) for _ in range(2))
    x = builder.node(
        "Conv", builder.input("x", [1, 64, 240, 240]), builder.constant(first * sizes[:, None, None, None])
    )
    x = builder.node("Conv", builder.node("Relu", x), builder.constant(second / sizes[None, :, None, None]))
    model = builder.model(x)
    result = octile.quantize(model, builders.samples(model, 4))
    assert kept_steps(result) == ["bias_correction", "equalisation", "rounding"]
    assert any("too slow to run or to load for trials" in note for note in result.report.notes)
    assert result.report.verification.sqnr_db > 25


def test_harmful_equalisation_leaves_no_trace_and_rounding_is_tried_alone():
    """Evening out the first layer's rows ruins its one scale for all of them."""
    builder = builders.Builder()
    sizes = np.geomspace(0.01, 1, 32).astype(np.float32)[None, :, None, None]
    first = np.eye(32)[:, :, None, None] + builder.random.normal(0, 0.001, (32, 32, 1, 1))
    second = builder.random.normal(0, 0.2, (32, 32, 1, 1)) / sizes**0.3
    x = builder.node("Conv", builder.input("x", [1, 32, 8, 8]), builder.constant(first.astype(np.float32)))
    model = builder.model(builder.node("Conv", builder.node("Relu", x), builder.constant(second.astype(np.float32))))
    feeds = [{"x": feed["x"] * sizes} for feed in builders.samples(model, 24)]
    options = {"quantize_all": True, "overrides": "conv0,granularity=tensor"}

    result = octile.quantize(model, feeds, **options)

    tried = [(step.name, step.kept) for step in result.report.refinements]
    assert tried[1:3] == [("equalisation", False), ("rounding", False)]
    assert tried[3][0] == "rounding"
    assert result.to_onnx().graph == octile.quantize(model, feeds, without="equalisation", **options).to_onnx().graph


def test_equalisation_leaves_an_excluded_layer_as_it_is():
    model = uneven_convs()
    result = octile.quantize(model, builders.samples(model, 16), exclude="conv0").to_onnx()
    np.testing.assert_array_equal(checks.constants_of(result)["weight0"], checks.constants_of(model)["weight0"])


def test_a_range_stops_where_the_activation_after_it_is_flat():
    builder = builders.Builder()
    weight = builder.weight(32, 32, 1, 1, scale=1.5)
    x = builder.node(
        "Conv", builder.input("x", [1, 32, 16, 16]), weight, builder.constant(np.full(32, -20, np.float32))
    )
    model = builder.model(builder.conv(builder.node("Mul", x, builder.node("Sigmoid", x)), 32, 32))
    feeds = builders.samples(model, 8)

    def lowest(**options):
        quantizer = checks.quantize(model, feeds, **options).plan.quantizer_at("conv0_out")
        return -float(quantizer.zero_points[0]) * quantizer.scales[0]

    assert lowest(method="minmax") < -45
    assert -12 < lowest() < -5


def test_repair_lifts_only_the_harmful_layer():
    model = one_harmful_layer()
    result = octile.quantize(model, builders.samples(model, 24), **only("repair"))
    lifted = [each for each in result.plan.decisions if each.cause == "sensitive"]
    assert [each.node for each in lifted] == ["harmful"]
    assert checks.worst_db(model, result.to_onnx(), builders.samples(model, 4, seed=1)) > 25


def test_a_fully_integer_target_repairs_with_16_bits():
    builder = builders.Builder()
    x = builder.node("Relu", builder.conv(builder.input("x", [1, 16, 12, 12]), 16, 16))
    model = builder.model(builder.conv(builder.conv(x, 16, 16), 16, 16))
    result = octile.quantize(model, builders.samples(model, 24), target="npu", min_sqnr=36)
    assert {each.precision for each in result.plan.decisions} <= {"int8", "int16"}
    assert any(each.precision == "int16" for each in result.plan.decisions)
    assert result.report.verification.sqnr_db >= 36


def test_a_poor_result_is_flagged_with_its_worst_layer():
    model = one_harmful_layer()
    with pytest.warns(octile.OctileWarning, match="POOR RESULT.*worst layers are 'harmful'"):
        octile.quantize(model, builders.samples(model, 24), quantize_all=True, without=["equalisation"])


@pytest.mark.parametrize("need", [("--min-sqnr", 99), ("--min-speedup", 50)])
def test_a_need_that_cannot_be_met_exits_3_and_writes_nothing(command, conv_model, conv_data, need):
    message = command.error("quantize", conv_model, "--data", conv_data, "-o", "out.onnx", *need, code=3)
    assert f"{need[0]} {need[1]} cannot be met" in message
    assert not (command.folder / "out.onnx").exists()


def test_a_metric_steers_repair():
    model = one_harmful_layer()
    feeds = builders.samples(model, 24)

    def closeness(path):
        return min(builders.sqnr(model, path, feeds[:2]), 37.0)

    def lifted(max_drop):
        result = octile.quantize(model, feeds, metric=closeness, max_drop=max_drop, **only("repair"))
        return [each.node for each in result.plan.decisions if each.cause == "sensitive"]

    assert lifted(max_drop=100) == ["harmful"]
    assert {"harmful"} < set(lifted(max_drop=0.5))


def test_layers_that_are_slower_in_integer_only_store_their_weights_so():
    builder = builders.Builder()
    x = builder.input("x", [1, 88, 24, 24])
    for _ in range(2):
        x = builder.node("Conv", x, builder.weight(88, 1, 5, 5, scale=0.2), group=88, pads=[2] * 4)
    model = builder.model(x)
    result = octile.quantize(model, builders.samples(model, 4), effort="quick")
    assert [(each.precision, each.cause) for each in result.plan.decisions] == [("weights8", "slower")] * 2
    assert not checks.nodes_of(checks.optimised(result.to_onnx()), "Cast", "Mul", "QLinearConv")


@pytest.mark.parametrize("make", [builders.residual_net, layer_norm_with_outliers])
def test_the_default_gives_one_file_whatever_the_order_and_the_threads(make):
    model = make()
    feeds = builders.samples(model, 24)
    assert (
        octile.quantize(model, feeds, threads=1).to_bytes() == octile.quantize(model, feeds[::-1], threads=3).to_bytes()
    )


def test_a_flat_end_is_seen_through_a_rearranged_head():
    builder = builders.Builder()
    bias = builder.constant(np.full(32, -20, np.float32))
    x = builder.node("Conv", builder.input("x", [1, 32, 16, 16]), builder.weight(32, 32, 1, 1, scale=1.5), bias)
    x = builder.node("Transpose", builder.node("Reshape", x, builder.constant(np.array([1, 32, 256]))), perm=[0, 2, 1])
    model = builder.model(builder.node("Sigmoid", x))
    quantizer = checks.quantize(model, builders.samples(model, 8), rewrites="none").plan.quantizer_at("conv0_out")
    assert -12 < -float(quantizer.zero_points[0]) * quantizer.scales[0] < -5
