"""A calibration that is killed and resumed ends as an unbroken one does."""

import shutil
import signal

import builders
import mobile_nets
import numpy as np
import pytest
from harness import Command

COUNT = 120
WORDS = ["quantize", "net.onnx", "--data", "stack.npy", "--effort", "quick", "--quantize-all", "--method", "mse"]

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs POSIX signals")


def kill_after_a_checkpoint(command, model, *more_words):
    builders.save(model, command.folder / "net.onnx")
    np.save(command.folder / "stack.npy", np.random.default_rng(0).standard_normal((COUNT, 3, 32, 32), np.float32))
    command.kill_once_written("net.int8.onnx.checkpoint", *WORDS, *more_words)


@pytest.fixture(scope="module")
def killed(program, tmp_path_factory):
    """A folder with the checkpoint of a killed run."""
    folder = tmp_path_factory.mktemp("killed")
    kill_after_a_checkpoint(Command(program, folder), builders.conv_net(layers=4, channels=64, side=32))
    return folder


@pytest.fixture
def folder(killed, tmp_path):
    return shutil.copytree(killed, tmp_path, dirs_exist_ok=True)


def test_resuming_gives_the_same_model(command, folder):
    report = command.json(*WORDS, "--resume", "--no-verify")
    command(*WORDS, "-o", "unbroken.onnx", "--no-verify")

    (note,) = (each for each in report["notes"] if each.startswith("resumed after"))
    assert 0 < int(note.split()[2]) < COUNT == report["samples"]
    assert (folder / "net.int8.onnx").read_bytes() == (folder / "unbroken.onnx").read_bytes()
    assert not list(folder.glob("*.checkpoint"))


def test_a_checkpoint_is_tied_to_its_model(command, folder):
    builders.save(builders.conv_net(layers=3, channels=96, side=32), folder / "net.onnx")
    assert "another model" in command.error(*WORDS, "--resume")


def test_a_checkpoint_is_tied_to_its_data(command, folder):
    np.save(folder / "stack.npy", 2 * np.load(folder / "stack.npy"))
    assert "other data" in command.error(*WORDS, "--resume")


def test_a_checkpoint_is_tied_to_what_was_tapped(command, folder):
    assert "other options" in command.error(*WORDS, "--resume", "--exclude-type", "Relu")


def test_a_damaged_checkpoint_is_refused(command, folder):
    checkpoint = folder / "net.int8.onnx.checkpoint"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    assert checkpoint.name in command.error(*WORDS, "--resume")


def test_a_checkpoint_from_before_the_rewrites_is_resumed_without_them(command):
    kill_after_a_checkpoint(command, mobile_nets.shufflenet(blocks=6, side=32), "--rewrites", "none")
    notes = command.json(*WORDS, "--resume", "--no-verify")["notes"]
    assert any(each.startswith("resumed after") for each in notes)
    assert any("made without rewrites" in each for each in notes)
