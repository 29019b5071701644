"""The ways in that the documentation offers."""

import shutil
import sys
from pathlib import Path

import onnxruntime
import pytest


def test_a_cpp_program_builds_against_the_installed_package(installed, checkout, run, job, tmp_path):
    shutil.copytree(checkout / "examples/cpp", tmp_path / "example")
    run("cmake", "-S", "example", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={installed}")
    run("cmake", "--build", "build")
    runtime = Path(onnxruntime.__file__).parent / "capi"
    run("build/quantize_example", "model.onnx", "samples.npy", "out.onnx", runtime)
    job()
    assert "absent.onnx" in run("build/quantize_example", "absent.onnx", "samples.npy", "x.onnx", runtime, status=2)


def test_pip_installs_from_git_into_a_clean_environment(installed, checkout, run, job):
    """Builds the last commit. ccache makes that cheap when it is what scripts/test has just built."""
    if not (checkout / ".git").exists():
        pytest.skip("needs a git checkout")
    run(sys.executable, "-m", "venv", "clean")
    run("clean/bin/python", "-m", "pip", "install", "--no-compile", f"git+{checkout.as_uri()}")
    run("clean/bin/octile", "quantize", "model.onnx", "--data", "samples.npy", "--quantize-all", "-o", "out.onnx")
    job()
    run("clean/bin/python", "-c", "import octile; octile.quantize('model.onnx', 'samples.npy', effort='quick')")


def test_the_quickstart_shrinks_a_pretrained_model(installed, checkout, run, tmp_path):
    run(sys.executable, checkout / "examples/quickstart.py")
    session = onnxruntime.InferenceSession(tmp_path / "minilm.int8.onnx")
    assert [output.name for output in session.get_outputs()] == ["last_hidden_state"]
    assert (tmp_path / "minilm.int8.onnx").stat().st_size < 70e6  # the float model has 90 MB
