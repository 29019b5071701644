"""Networks whose accuracy is known to collapse under plain quantization."""

import builders
import checks
import numpy as np
import pytest
from builders import Builder
from onnx import TensorProto

import octile


def scalar(builder, number):
    return builder.constant(np.float32(number))


def decibels(expected, actual):
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - actual) ** 2))


def by_default(model, feeds, target):
    """The layers are wide enough that every target makes them integer unasked."""
    return octile.quantize(model, feeds, target=target, threads=1)


def fresh_db(model, result, feeds):
    return checks.worst_db(model, result.to_onnx(), feeds, literal=result.plan.target != "onnxruntime")


@pytest.mark.parametrize("target", ["onnxruntime", "openvino", "tensorrt", "npu"])
@pytest.mark.parametrize("effort", ["quick", "standard"])
def test_scores_survive_beside_boxes(target, effort):
    builder = Builder()
    x = builder.node("Relu", builder.conv(builder.input("x", [1, 32, 12, 12]), 32, 32))
    boxes = builder.node("Mul", builder.node("Sigmoid", builder.conv(x, 32, 32)), scalar(builder, 640))
    joined = builder.node("Concat", boxes, builder.node("Sigmoid", builder.conv(x, 32, 32)), axis=1)
    model = builder.model(builder.node("Reshape", joined, builder.constant([2, -1])))
    feeds = builders.samples(model, 16)

    result = octile.quantize(model, feeds, target=target, effort=effort, threads=1)

    assert result.report.layers.integer == 3
    scores = [builders.run(each, feeds[0])[0][1] for each in (model, result.to_onnx())]
    assert decibels(*scores) > 30


def test_the_check_notices_an_erased_part():
    builder = Builder()
    x = builder.input("x", [1, 8, 6, 6])
    parts = [builder.node("Sigmoid", builder.conv(x, 8, 8)) for _ in range(2)]
    model = builder.model(builder.node("Concat", builder.node("Mul", parts[0], scalar(builder, 640)), parts[1], axis=1))
    with pytest.warns(UserWarning, match="POOR RESULT: the part 'sigmoid1_out'"):
        report = checks.quantize(model, builders.samples(model, 8), target="npu").report
    assert report.verification.outputs[0].cosine > 0.999


def test_rare_peaks_that_decide_the_output_are_not_clipped():
    builder = Builder()
    x = builder.conv(builder.input("x", [1, 32, 16, 16]), 32, 32)
    model = builder.model(builder.node("GlobalMaxPool", x))
    feeds = builders.samples(model, 40)
    for feed in feeds:
        feed["x"].flat[builder.random.integers(0, feed["x"].size, 8)] = builder.random.uniform(20, 60, 8)

    result = by_default(model, feeds[:32], "onnxruntime")

    clipped = checks.quantize(model, feeds[:32], method="percentile", percentile=99.9)
    assert result.report.layers.integer == 1
    assert fresh_db(model, result, feeds[32:]) > 30 > 15 > fresh_db(model, clipped, feeds[32:])


@pytest.mark.parametrize("target", ["onnxruntime", "openvino", "npu"])
def test_uneven_channels_around_silu(target):
    builder = Builder()
    spread = np.geomspace(0.3, 30, 32).reshape(-1, 1, 1, 1)
    widening = builder.constant((builder.random.normal(0, 0.06, (32, 32, 3, 3)) * spread).astype(np.float32))
    narrowing = builder.constant((builder.random.normal(0, 0.3, (32, 1, 3, 3)) / spread).astype(np.float32))
    x = builder.node("Conv", builder.input("x", [1, 32, 16, 16]), widening, pads=[1] * 4)
    x = builder.node("Conv", builder.node("Mul", x, builder.node("Sigmoid", x)), narrowing, group=32, pads=[1] * 4)
    model = builder.model(builder.conv(builder.conv(x, 32, 64), 64, 64))
    feeds = builders.samples(model, 36)

    result = by_default(model, feeds[:32], target)

    plain = fresh_db(model, checks.quantize(model, feeds[:32], target=target), feeds[32:])
    assert result.report.layers.integer >= 2
    assert fresh_db(model, result, feeds[32:]) > 18 > 13 > plain


@pytest.mark.parametrize("target", ["onnxruntime", "openvino"])
def test_a_residual_stream_with_a_large_channel(target):
    builder = Builder()
    gain = builder.constant(np.ones(128, np.float32))
    outlier = np.float32([100] + [1] * 127)
    x = builder.input("x", [1, 32, 128])
    for _ in range(2):
        hidden = builder.node("Gelu", builder.dense(builder.node("LayerNormalization", x, gain), 128, 256))
        weights = builder.constant(builder.random.normal(0, 1 / 16, (256, 128)).astype(np.float32) * outlier)
        x = builder.node("Add", x, builder.node("MatMul", hidden, weights))
    model = builder.model(
        builder.node("Div", builder.node("LayerNormalization", x, gain), builder.constant(outlier)), opset=20
    )
    feeds = builders.samples(model, 36)

    result = by_default(model, feeds[:32], target)

    assert [result.plan.decision_of(name).precision for name in ("add1", "add3")] == ["float"] * 2
    assert result.report.layers.integer >= 2
    assert fresh_db(model, result, feeds[32:]) > 20
    harm = [layer.sqnr_db for layer in result.report.worst_layers]
    assert harm and harm == sorted(harm)


@pytest.mark.parametrize("options", [{}, {"activations": "int16"}, {"target": "openvino"}, {"target": "npu"}])
@pytest.mark.parametrize("huge", [-np.inf, -3.4e38, -1e4])
@pytest.mark.parametrize("form", ["Add", "Where"])
def test_masked_positions_get_no_weight(form, huge, options):
    builder = Builder()
    x, mask = builder.input("x", [1, 6, 16]), builder.input("mask", [1, 1, 6], np.int64)
    kept = builder.node("Cast", mask, to=TensorProto.BOOL)
    queries = builder.node("MatMul", x, builder.weight(16, 16, scale=0.06))
    scores = builder.node("MatMul", queries, builder.node("Transpose", x, perm=[0, 2, 1]))
    if form == "Add":
        scores = builder.node("Add", scores, builder.node("Where", kept, scalar(builder, 0), scalar(builder, huge)))
    else:
        scores = builder.node("Where", kept, scores, scalar(builder, huge))
    weights = builder.node("Softmax", scores)
    model = builder.model(builder.node("MatMul", weights, x), weights)
    feeds = [feed | {"mask": np.int64([[[1, 1, 1, 1, 0, 0]]])} for feed in builders.samples(model, 8)]

    result = checks.quantize(model, feeds, **options)

    assert result.report.layers.integer == 3
    assert fresh_db(model, result, feeds) > 25
    assert not builders.run(result.to_onnx(), feeds[0])[1][..., 4:].any()


@pytest.mark.parametrize("options", [{}, {"mode": "dynamic"}, {"effort": "standard"}, {"target": "openvino"}])
@pytest.mark.parametrize("full", [False, True])
def test_two_products_fit_sixteen_bits(options, full):
    builder = Builder()
    x = builder.node("MatMul", builder.input("x", [8, 64]), builder.constant(np.ones((64, 64), np.float32)))
    model = builder.model(builder.node("MatMul", x, builder.weight(64, 64)))

    quantized = checks.quantize(model, builders.samples(model, 16), full_range_weights=full, **options).to_onnx()

    codes = [each.astype(int) for each in checks.constants_of(quantized).values() if each.shape == (64, 64)]
    assert len(codes) == 2
    largest = max(255 * np.abs(each[0::2] + each[1::2]).max() for each in codes)
    assert largest == (64770 if full else 32640)


@pytest.mark.parametrize("method", ["auto", "minmax", "percentile", "mse", "entropy"])
def test_order_and_batch_size_change_no_scale(method):
    model = builders.residual_net(1, 16, 8)
    images = np.random.default_rng(0).standard_normal((12, 3, 8, 8), np.float32)
    images[-1] *= 7

    def scales(batches, **options):
        plan = checks.quantize(model, batches, method=method, **options).plan
        return np.concatenate([each.scales for each in plan.quantizers if each.kind == "activation"])

    expected = scales(np.split(images, 12))
    np.testing.assert_array_equal(scales(np.split(images, 12)[::-1]), expected)
    np.testing.assert_array_equal(scales(np.split(images, 12)[::-1], threads=2), expected)
    for batches in (4, 2):  # another batch size may change the activations' last bits
        np.testing.assert_allclose(scales(np.split(images, batches)), expected, rtol=0.005)
