"""The budget of --max-lifted, 4-bit weights in integer layers, and the report of widths."""

import builders
import checks
import numpy as np
import pytest
from builders import Builder

import octile


def shares(result):
    return {(each.width, each.weight_bits): each.share for each in result.report.widths}


def lifted(result):
    return sum(each.share for each in result.report.widths if each.width in ("int16", "float"))


def with_one_loud_tensor(layers=10):
    """Equal layers. conv5 ignores one channel of conv4, which is so large that 8 bits erase the others."""
    builder = Builder()
    x = builder.input("x", [1, 32, 8, 8])
    for index in range(layers):
        weight, bias = builder.random.normal(0, 32**-0.5, (32, 32, 1, 1)), np.zeros(32)
        if index == 4:
            bias[0] = 300
        if index == 5:
            weight[:, 0] = 0
        x = builder.node(
            "Conv", x, builder.constant(weight.astype(np.float32)), builder.constant(bias.astype(np.float32))
        )
    return builder.model(x)


def refined(model, **options):
    return octile.quantize(model, builders.samples(model, 32), without="equalisation", threads=1, **options)


def test_the_summary_gives_the_multiply_adds_in_each_width(command, conv_model, conv_data):
    rules = ["--exclude", "conv0", "--override", "conv1,precision=int16"]
    words = ["quantize", conv_model, "--data", conv_data, "--target", "npu", "--quantize-all", *rules]

    report = command.json(*words)

    assert {each["width"]: each["share"] for each in report["widths"]} == pytest.approx(
        {"float": 3 / 67, "int16": 32 / 67, "int8": 32 / 67}
    )
    assert "of the multiply-adds, 47.8% in int16, 47.8% in int8, 4.5% in float" in command(*words).stdout


@pytest.mark.parametrize("target", ["npu", "onnxruntime"])
def test_the_budget_goes_to_the_layers_that_need_it(target):
    model = with_one_loud_tensor()

    none, some = (refined(model, target=target, max_lifted=share) for share in ("0%", "20%"))

    assert lifted(none) == 0
    assert lifted(some) == pytest.approx(0.2)
    assert [each.node for each in some.plan.decisions if each.precision != "int8"] == ["conv4", "conv5"]
    assert some.report.sqnr_db > none.report.sqnr_db + 10


def test_a_budget_just_too_small_is_not_exceeded():
    assert lifted(refined(with_one_loud_tensor(), target="npu", max_lifted=0.199)) <= 0.199


def test_an_accelerator_passes_its_usual_budget_only_for_a_stated_need():
    model = with_one_loud_tensor()

    usual = refined(model, target="npu")
    demanded = refined(model, target="npu", min_sqnr=usual.report.sqnr_db + 2)

    assert lifted(usual) == pytest.approx(0.2)
    assert lifted(demanded) > 0.25


def test_a_budget_that_the_rules_exceed_is_refused(command, conv_model, conv_data):
    message = command.error(
        "quantize", conv_model, "--data", conv_data, "--exclude", "conv1", "--max-lifted", "20%", code=3
    )

    assert "--max-lifted 20% cannot be met: 47.8%" in message


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--max-lifted", "20"], "such as 20% or 0.2"),
        (["--max-lifted", "a fifth"], "such as 20% or 0.2"),
        (["--max-lifted", "20%", "--mode", "weights8"], "no effect with --mode weights8"),
        (["--max-lifted", "20%", "--activations", "int16"], "lifts every layer"),
        (["--weights", "int4"], "does not apply to the target 'onnxruntime'"),
        (["--weights", "int4", "--mode", "weights4", "--dry-run"], "is for integer activations"),
        (["--weights", "nvfp4"], "no FP4 kernels"),
        (["--weights", "nvfp4", "--target", "openvino", "--mode", "static"], "Leave out --mode static"),
        (["--weights", "mxfp4", "--target", "openvino", "--block-size", "64"], "is fixed by --weights mxfp4"),
        (["--chip", "v73", "--target", "tensorrt"], "no chips to choose from"),
        (["--compiler-python", "python3"], "no vendor's compiler checks it"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(command, conv_model, conv_data, flags, words):
    assert words in command.error("quantize", conv_model, "--data", conv_data, *flags)


@pytest.mark.parametrize("activations", ["int8", "int16"])
def test_integer_layers_take_4_bit_weights(activations):
    model = builders.conv_net()
    feeds = builders.samples(model, 32)
    options = {"target": "npu", "weights": "int4", "activations": activations, "quantize_all": True}

    result, nearest = (
        octile.quantize(model, feeds, **options),
        octile.quantize(model, feeds, without="rounding", **options),
    )

    checks.assert_valid(model, result.to_onnx())
    assert shares(result) == pytest.approx({(activations, 4): 1})
    assert result.report.bytes < 0.2 * result.report.float_bytes
    assert not [warning for warning in result.report.warnings if "'s rules" in warning]
    assert result.report.sqnr_db > nearest.report.sqnr_db > 14


def test_4_bit_scales_clip_outliers():
    builder = Builder()
    weight = builder.random.laplace(size=(512, 16)).astype(np.float32)
    model = builder.model(builder.node("MatMul", builder.input("x", [4, 512]), builder.constant(weight)))

    result = checks.quantize(model, builders.samples(model, 8), target="npu", weights="int4")

    scales = next(each.scales for each in result.plan.quantizers if each.kind == "weight")
    assert np.median(7 * scales / np.abs(weight).max(0)) < 0.8


def test_repair_gives_8_bit_weights_within_the_size_budget():
    model = builders.conv_net(layers=10)
    feeds = builders.samples(model, 32)

    def wide_layers(**options):
        plan = octile.quantize(model, feeds, target="npu", weights="int4", **options).plan
        return sum(each.kind == "weight" and each.type == "int8" for each in plan.quantizers)

    # The first layer is a hundredth of the weights, and each other one a ninth.
    assert [wide_layers(max_bits=4.1), wide_layers(), wide_layers(max_bits=5)] == [1, 2, 3]
