"""Rounding in parts that is killed and resumed ends as an unbroken run does."""

import os
import shutil
import signal

import builders
import decoders
import pytest
from harness import Command

import octile

WORDS = ["quantize", "net", "--data", "samples", "--mode", "weights4", "--no-verify"]

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs POSIX signals")


@pytest.fixture(scope="module")
def killed(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    (folder / "net").mkdir()
    builders.save(decoders.tied_model(blocks=40), folder / "net/model.onnx")
    builders.save_samples(decoders.tokens(24), folder / "samples")
    Command(program, folder).kill_once_written("net-int4.checkpoint", *WORDS)
    return folder


@pytest.fixture
def folder(killed, tmp_path):
    return shutil.copytree(killed, tmp_path, dirs_exist_ok=True)


def test_the_result_is_that_of_an_unbroken_run(command, folder):
    notes = command.json(*WORDS, "--resume")["files"][0]["summary"]["notes"]
    (note,) = (each for each in notes if each.startswith("resumed after"))
    assert 0 < int(note.split()[2]) < 120
    unbroken = octile.quantize(folder / "net/model.onnx", folder / "samples", mode="weights4", no_verify=True)
    assert (folder / "net-int4/model.onnx").read_bytes() == unbroken.to_bytes()
    assert sorted(os.listdir(folder)) == ["net", "net-int4", "samples"]


def test_another_run_s_checkpoint_is_refused(command, folder):
    assert "other data" in command.error(*WORDS, "--resume", "--samples", 9)
    assert "other options" in command.error(*WORDS, "--resume", "--block-size", 64)
    weight = min((folder / "net-int4.checkpoint.weights").glob("[0-9]*"), key=lambda path: int(path.name))
    weight.write_bytes(weight.read_bytes()[:-1] + b"x")
    assert "damaged" in command.error(*WORDS, "--resume")
    builders.save(decoders.tied_model(blocks=40, loud=1), folder / "net/model.onnx")
    assert "another model" in command.error(*WORDS, "--resume")
