"""What every released wheel must do, on any system and with only onnx, Pillow and pytest beside it."""

import shutil
import sys
import sysconfig

import pytest


@pytest.mark.parametrize("data", [["samples.npy"], ["photos", "--preprocess", "unit"]], ids=["arrays", "photos"])
def test_the_command_quantizes_a_model(run, job, data):
    command = shutil.which("octile", path=sysconfig.get_path("scripts"))
    run(command, "quantize", "model.onnx", "--data", *data, "--quantize-all", "-o", "out.onnx")
    job()


def test_the_package_quantizes_a_model_from_a_generator(run, job):
    script = """
import numpy, octile
samples = (sample[None] for sample in numpy.load("samples.npy"))
octile.quantize("model.onnx", samples, quantize_all=True).save("out.onnx")
"""
    run(sys.executable, "-c", script)
    job()


def test_errors_cross_the_native_code_in_both_directions(run, job):
    script = """
import octile, pytest
with pytest.raises(octile.InputError, match="absent.onnx"):
    octile.quantize("absent.onnx", "samples.npy")
with pytest.raises(ZeroDivisionError):
    octile.quantize("model.onnx", (1 / 0 for _ in range(1)))
"""
    run(sys.executable, "-c", script)
