"""Results through Qualcomm's, NVIDIA's and Rockchip's own compilers. scripts/test-toolkits runs those of Rockchip."""

import importlib.util
import json
import os
import re
import sys

import builders
import encoders
import mobile_nets
import numpy as np
import onnx
import pytest
from builders import Builder

import octile

RKNN = os.environ.get("OCTILE_TEST_RKNN")
needs_qnn = pytest.mark.skipif(not importlib.util.find_spec("onnxruntime_qnn"), reason="onnxruntime-qnn is absent")
needs_rtx = pytest.mark.skipif(not importlib.util.find_spec("tensorrt_rtx_bindings"), reason="TensorRT-RTX is absent")
needs_rknn = pytest.mark.skipif(not RKNN, reason="scripts/test-toolkits runs these")

NETS = {
    "residual": builders.residual_net,
    "gates": mobile_nets.squeeze_and_excite,
    "shuffles": mobile_nets.shufflenet,
    "focus": mobile_nets.focus,
    "head": mobile_nets.head,
}


def made(name):
    if name in NETS:
        model = NETS[name]()
        return model, builders.samples(model, 16)
    return encoders.encoder(spelled_out=name == "old encoder"), encoders.sentences([12, 13, 9, 14] * 4)


def assert_all_on_the_device(report, within_db):
    assert not [warning for warning in report.warnings if "'s rules" in warning]
    compiled = report.compilation
    assert (compiled.refusal, compiled.on_cpu, compiled.samples) == ("", [], 2)
    # Above 40 dB, the rounding within the kernels of the oldest HTP shows.
    assert min(compiled.simulated_db, 40) == pytest.approx(min(compiled.expected_db, 40), abs=within_db)


@needs_qnn
@pytest.mark.parametrize("name", [*NETS, "encoder", "old encoder"])
def test_the_default_runs_wholly_on_the_htp(name):
    assert_all_on_the_device(octile.quantize(*made(name), target="qnn").report, within_db=1.5)


@needs_qnn
@pytest.mark.parametrize(
    "options",
    [
        {"weights": "int4"},
        {"weights": "int4", "activations": "int16"},
        {"chip": "V73", "activations": "int16"},
        {"exclude": "matmul0"},
    ],
)
def test_other_widths_run_wholly_on_the_htp(options):
    assert_all_on_the_device(octile.quantize(*made("encoder"), target="qnn", **options).report, within_db=1.5)


@needs_qnn
def test_the_htp_gets_a_mask_that_is_picked_by_position_right():
    builder = Builder()
    seen = builder.node("Cast", builder.input("mask", [2, 8], np.int64), to=onnx.TensorProto.BOOL)
    picked = builder.node(
        "Gather", builder.node("Flatten", seen, axis=2), builder.constant(np.arange(16).reshape(2, 1, 1, 8))
    )
    mask = builder.node("Reshape", picked, encoders.integers(builder, 2, 8, 1))
    x = builder.node("Mul", builder.input("x", [2, 8, 32]), builder.node("Cast", mask, to=onnx.TensorProto.FLOAT))
    random = np.random.default_rng(0)
    samples = [{"mask": random.integers(0, 2, (2, 8)), "x": random.random((2, 8, 32), np.float32)} for _ in range(8)]

    report = octile.quantize(builder.model(builder.dense(x, 32, 32)), samples, target="qnn").report

    assert_all_on_the_device(report, within_db=1.5)


@needs_qnn
def test_the_summary_names_what_stays_on_the_cpu(command, tmp_path):
    builder = Builder()
    x = builder.node("Erf", builder.conv(builder.input("x", [1, 8, 8, 8]), 8, 8), name="alone")
    model = builder.model(builder.conv(x, 8, 8))
    data = builders.save_samples(builders.samples(model, 8), tmp_path / "samples")

    summary = command("quantize", builders.save(model, tmp_path / "m.onnx"), "--data", data, "--target", "qnn").stdout

    assert re.search(r"for v68, with \d nodes? left to the CPU; no device was run", summary)
    assert "to the CPU: 'alone (Erf)'" in summary


@needs_qnn
def test_a_refusal_is_reported_in_the_compilers_words():
    # v68 cannot look a table up in float.
    options = {"target": "qnn", "effort": "quick", "exclude_type": "Gather"}

    old, new = (octile.quantize(*made("encoder"), chip=chip, **options).report for chip in ("v68", "v73"))

    assert "QNN" in old.compilation.refusal and any("REFUSES" in warning for warning in old.warnings)
    assert (new.compilation.refusal, new.compilation.samples) == ("", 0)


@needs_qnn
def test_an_unknown_chip_is_refused_before_calibration():
    with pytest.raises(octile.InputError, match="--chip v99: the versions of the HTP are v68"):
        octile.quantize(*made("residual"), target="qnn", chip="v99")


@needs_qnn
def test_a_compiler_that_runs_out_of_time_loses_no_result():
    result = octile.quantize(*made("residual"), target="qnn", effort="quick", compile_timeout=0.01)

    assert result.report.compilation is None and result.report.layers.integer == 5
    assert any("Raise --compile-timeout" in warning for warning in result.report.warnings)


@pytest.mark.skipif(bool(importlib.util.find_spec("rknn")), reason="Rockchip's toolkit is installed")
def test_a_missing_compiler_is_a_note_unless_it_was_asked_for():
    report = octile.quantize(*made("residual"), target="rknn", effort="quick").report

    assert report.compilation is None
    assert any("was not compiled" in note and "scripts/setup-rknn" in note for note in report.notes)
    with pytest.raises(octile.InputError, match="--compiler-python has no effect.*No module named 'rknn'"):
        octile.quantize(*made("residual"), target="rknn", compiler_python=sys.executable)


def checked_by(runtime, folder):
    """The npu target, with a vendor's compiler as its check."""
    path = folder / "npu.json"
    path.write_text(json.dumps({"based_on": "npu", "name": "npu", "runtime": runtime, "fixed_shapes": True}))
    return path


@needs_qnn
@pytest.mark.parametrize("name", ["residual", "focus", "shuffles"])
def test_qualcomm_takes_npu_results(name, tmp_path):
    assert_all_on_the_device(octile.quantize(*made(name), target=checked_by("qnn", tmp_path)).report, within_db=1.5)


@needs_rknn
@pytest.mark.parametrize("name", ["residual", "gates", "shuffles"])
def test_rockchip_takes_npu_results(name, tmp_path):
    report = octile.quantize(
        *made(name), target=checked_by("rknn", tmp_path), compiler_python=RKNN, max_lifted=0
    ).report

    assert_all_on_the_device(report, within_db=2)


@needs_rknn
@pytest.mark.parametrize("name", NETS)
def test_the_default_runs_wholly_on_the_rk3588(name):
    assert_all_on_the_device(octile.quantize(*made(name), target="rknn", compiler_python=RKNN).report, within_db=2)


@needs_rknn
def test_rockchip_keeps_the_precision_of_a_mean_over_a_large_map():
    builder = Builder()
    means = builder.node("GlobalAveragePool", builder.conv(builder.input("x", [1, 32, 28, 28]), 32, 32))
    model = builder.model(builder.conv(means, 32, 32))

    report = octile.quantize(model, builders.samples(model, 16), target="rknn", compiler_python=RKNN).report

    # Left as a pool, it loses 14 dB or more. With only 64 outputs, chance alone is worth 2.
    assert report.compilation.simulated_db > report.compilation.expected_db - 5


@needs_rknn
def test_rockchip_takes_a_float_sum_of_what_an_integer_layer_also_reads():
    options = {"target": "rknn", "compiler_python": RKNN, "exclude": ["add0", "relu2", "conv3"]}

    assert_all_on_the_device(octile.quantize(*made("residual"), **options).report, within_db=2)


@needs_rknn
def test_the_layers_that_rockchip_leaves_to_the_cpu_are_named():
    builder = Builder()
    x = builder.node("Sin", builder.conv(builder.input("x", [1, 8, 8, 8]), 8, 8))
    model = builder.model(builder.conv(x, 8, 8))

    compiled = octile.quantize(
        model, builders.samples(model, 8), target="rknn", compiler_python=RKNN
    ).report.compilation

    assert compiled.refusal == "" and len(compiled.on_cpu) == 1 and "(Sin)" in compiled.on_cpu[0]


@needs_rknn
def test_rockchip_builds_for_the_chip_that_is_named():
    options = {"target": "rknn", "compiler_python": RKNN, "effort": "quick"}

    assert octile.quantize(*made("residual"), chip="rk3576", **options).report.compilation.chip == "rk3576"
    with pytest.raises(octile.InputError, match="--chip rk1: .*rk1"):
        octile.quantize(*made("residual"), chip="rk1", **options)


TENSORRT_FORMS = [
    {},
    {"activations": "fp8"},
    {"mode": "weights8"},
    {"mode": "weights4"},
    {"weights": "nvfp4"},
    {"weights": "mxfp4"},
]


@needs_rtx
@pytest.mark.parametrize("float_type", ["auto", "float16"])
@pytest.mark.parametrize(
    ("name", "form"),
    [("encoder", each) for each in TENSORRT_FORMS] + [("residual", each) for each in TENSORRT_FORMS[:3]],
    ids=str,
)
def test_every_tensorrt_form_builds(name, form, float_type):
    result = octile.quantize(*made(name), target="tensorrt", float_type=float_type, effort="quick", **form)

    onnx.checker.check_model(result.to_onnx(), full_check=True)
    assert (result.report.compilation.compiler[:12], result.report.compilation.refusal) == ("TensorRT-RTX", "")
    assert not [warning for warning in result.report.warnings if "'s rules" in warning]
    assert result.report.sqnr_db > 14


@needs_rtx
def test_tensorrt_names_an_operator_that_it_lacks():
    builder = Builder()
    model = builder.model(builder.node("Det", builder.dense(builder.input("x", [4, 16, 32]), 32, 16)))

    report = octile.quantize(model, builders.samples(model, 4), target="tensorrt", effort="quick").report

    assert "Det" in report.compilation.refusal
