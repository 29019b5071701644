"""NVFP4 and MXFP4 weights, held against ONNX's reference runtime and OpenVINO."""

import builders
import checks
import decoders
import numpy as np
import onnx
import openvino
import pytest
from onnx.reference import ReferenceEvaluator

import octile

FORMS = [
    ("nvfp4", "openvino", 16, "float8_e4m3fn"),
    ("mxfp4", "openvino", 32, "float8_e8m0fnu"),
    ("nvfp4", "tensorrt", 16, "float8_e4m3fn"),
    ("mxfp4", "tensorrt", 32, "float32"),
]


def decibels(expected, actual):
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - actual) ** 2))


@pytest.mark.parametrize(("weights", "target", "block", "scale_type"), FORMS)
def test_the_file_holds_the_standard_form_and_computes_what_was_reported(weights, target, block, scale_type):
    model = builders.mlp()
    feed = builders.samples(model, 1)[0]

    result = checks.quantize(model, [feed], target=target, weights=weights)

    quantized = result.to_onnx()
    onnx.checker.check_model(quantized, full_check=True)
    stored = checks.constants_of(quantized)
    assert [each.shape for each in stored.values() if each.dtype.name == "float4_e2m1fn"] == [(128, 128)] * 2
    scales = [each for each in stored.values() if each.shape == (128 // block, 128)]
    assert [each.dtype.name for each in scales] == [scale_type] * 2
    assert weights == "nvfp4" or all(np.all(np.frexp(each.astype(np.float32))[0] == 0.5) for each in scales)
    assert result.report.mode == "weights4"
    assert not [warning for warning in result.report.warnings if "'s rules" in warning or "REFUSES" in warning]
    by_the_book = decibels(builders.run(model, feed)[0], ReferenceEvaluator(quantized).run(None, feed)[0])
    assert by_the_book > 14
    assert result.report.sqnr_db == pytest.approx(by_the_book, abs=0.3)
    found = [each for each in octile.inspect(result).plan.quantizers if each.kind == "weight"]
    assert all(np.array_equal(a.scales, b.scales) for a, b in zip(found, result.plan.quantizers, strict=True))


@pytest.mark.parametrize("weights", ["nvfp4", "mxfp4"])
def test_samples_steer_the_rounding(weights):
    model, feeds = decoders.tied_model(blocks=2), decoders.tokens(32)
    unseen = decoders.tokens(1, seed=5)[0]

    def on_openvino(**options):
        result = octile.quantize(
            model, target="openvino", weights=weights, quantize_all=True, no_verify=True, **options
        )
        compiled = openvino.Core().compile_model(
            openvino.Core().read_model(result.to_bytes()), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
        )
        return decibels(builders.run(model, unseen)[0], compiled(unseen)[0])

    assert on_openvino(data=feeds) > on_openvino(effort="quick") + 0.5


def test_a_plan_gives_the_same_file_again(command, tmp_path):
    model = builders.save(builders.mlp(), tmp_path / "mlp.onnx")

    command("quantize", model, "--target", "openvino", "--weights", "nvfp4", "--save-plan", "plan.json")
    command("apply", model, "plan.json", "-o", "again.onnx")

    assert (tmp_path / "mlp.nvfp4.onnx").read_bytes() == (tmp_path / "again.onnx").read_bytes()
