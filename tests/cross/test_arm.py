"""The command for Arm quantizes as well as this machine's. Both results are judged here.

OCTILE_TEST_OTHER_COMMAND holds the words that start it, one a line.
"""

import os
import subprocess
import sys

import builders
import checks
import numpy as np
import onnx
import pretrained
import pytest

# The activations' last bits differ, and with them the close decisions of refining.
MOST_DIFFERENCE_DB = 1.5
LEAST_DB = 20


def small_net():
    """qemu is too slow to refine a pretrained model."""
    model = builders.conv_net(layers=4)
    return model, builders.samples(model, 32), builders.samples(model, 16, seed=1)


def resnet():
    crops = pretrained.photo_crops(32)
    return pretrained.resnet18(), crops[::16], crops[1::2]


@pytest.mark.parametrize(("make", "flags"), [(small_net, []), (resnet, ["--effort", "quick", "--method", "mse"])])
def test_the_result_is_as_good(make, flags, tmp_path):
    if "OCTILE_TEST_OTHER_COMMAND" not in os.environ:
        pytest.skip("scripts/test-aarch64 runs this")
    model, feeds, held_out = make()
    onnx.save(model, tmp_path / "model.onnx")
    (tmp_path / "samples").mkdir()
    for index, feed in enumerate(feeds):
        np.savez(tmp_path / f"samples/{index}.npz", **feed)

    def decibels(command):
        words = ["quantize", "model.onnx", "--data", "samples", "--quantize-all", "-o", "result.onnx", *flags]
        subprocess.run([*command, *words], cwd=tmp_path, check=True, capture_output=True, timeout=1200)
        return checks.worst_db(model, onnx.load(tmp_path / "result.onnx"), held_out, literal=True)

    here = decibels([os.path.join(os.path.dirname(sys.executable), "octile")])
    there = decibels(os.environ["OCTILE_TEST_OTHER_COMMAND"].splitlines())

    print(f"\n{make.__name__}: {here:.2f} dB here, {there:.2f} dB there")
    assert there > LEAST_DB
    assert abs(here - there) < MOST_DIFFERENCE_DB
