"""What a result needs of its runtime, held against real older releases. scripts/test installs those."""

import os
import subprocess
import sys
from pathlib import Path

import builders
import exports
import onnx
import pytest

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")


@pytest.fixture
def old():
    """The environment in which octile and Python use the named release."""
    folder = os.environ.get("OCTILE_TEST_OLD_RUNTIMES")
    if not folder:
        pytest.skip("OCTILE_TEST_OLD_RUNTIMES is not set")

    def environment(name):
        home = Path(folder, name)
        libraries = (
            {"OCTILE_ORT_DIR": "onnxruntime/capi"}
            if name.startswith("onnx")
            else {"OCTILE_OPENVINO_DIR": "openvino/libs"}
        )
        return os.environ | {key: str(home / path) for key, path in libraries.items()} | {"PYTHONPATH": str(home)}

    return environment


def loads(path, environment):
    code = "import sys, onnxruntime; onnxruntime.InferenceSession(sys.argv[1])"
    return subprocess.run([sys.executable, "-c", code, path], env=environment, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("options", "version", "reason"),
    [
        ({"mode": "dynamic"}, "1.15", ""),
        ({"mode": "weights4", "without": "repair"}, "1.17", "4-bit MatMulNBits"),
        ({"mode": "weights8"}, "1.22", "8-bit MatMulNBits"),
        ({"mode": "weights8", "runtime_version": "1.21"}, "1.15", ""),
    ],
)
def test_the_stated_need_is_true(old, tmp_path, options, version, reason):
    result = octile.quantize(builders.mlp(), **options)
    assert (result.report.needs.version, result.report.needs.reason) == (version, reason)
    assert f"ONNX Runtime {version} or later" in str(result.report)
    result.save(tmp_path / "q.onnx")
    assert loads(tmp_path / "q.onnx", old("onnxruntime-1.20.1")) == (version <= "1.20")


def test_a_new_ir_version_is_lowered_on_request():
    model = builders.mlp()
    model.ir_version = 10
    assert octile.quantize(model, mode="dynamic").report.needs.reason == "IR version 10"
    assert octile.quantize(model, mode="dynamic", runtime_version="1.16.3").to_onnx().ir_version == 9


def test_a_version_that_cannot_be_kept_to_is_refused():
    with pytest.raises(octile.LimitError, match=r"4-bit MatMulNBits needs ONNX Runtime 1\.17"):
        octile.quantize(builders.mlp(), mode="weights4", runtime_version="1.16")
    for version in ("1.9", "17", "latest", "2.0", "1.17x"):
        with pytest.raises(octile.InputError, match=r"from 1\.15 on"):
            octile.quantize(builders.mlp(), mode="weights4", runtime_version=version)
    with pytest.raises(octile.InputError, match="does not apply to the target 'openvino'"):
        octile.quantize(builders.mlp(), mode="weights4", target="openvino", runtime_version="2025.1")


@pytest.mark.parametrize("mode", ["auto", "static", "dynamic", "weights8", "weights4"])
def test_the_main_modes_run_on_the_oldest_onnx_runtime(old, command, tmp_path, conv_model, conv_data, mode):
    model = exports.fused_bert()
    onnx.save(model, tmp_path / "bert.onnx")
    builders.save_samples(exports.bert_samples(model, 12), tmp_path / "text")
    for path, data in (("bert.onnx", "text"), (conv_model, conv_data)):
        report = command.json("quantize", path, "--data", data, "--mode", mode, env=old("onnxruntime-1.20.1"))
        assert report["verification"]["runtime"] == "ONNX Runtime 1.20.1"
        assert report["sqnr_db"] > 15
        assert report["bytes"] < 0.45 * report["float_bytes"]


def test_an_older_runtime_is_named_as_too_old(old, command, conv_model, conv_data):
    words = ["quantize", conv_model, "--data", conv_data, "--effort", "quick"]
    assert "1.19.2. Install 1.20 or later" in command.error(*words, env=old("onnxruntime-1.19.2"))
    warnings = command.json(*words, "--target", "openvino", env=old("openvino-2024.6.0"))["warnings"]
    assert any("OpenVINO is too old (it is 2024.6.0, and octile needs 2025.1)" in each for each in warnings)


def test_the_oldest_openvino_checks_a_result(old, command, conv_model, conv_data):
    report = command.json(
        "quantize", conv_model, "--data", conv_data, "--target", "openvino", env=old("openvino-2025.1.0")
    )
    assert report["verification"]["runtime"] == "OpenVINO 2025.1.0"
    assert report["verification"]["integer_layers_run"] == report["layers"]["integer"] > 0
