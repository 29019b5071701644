"""Fixtures for every test: the command, the shared folder, and a small model with samples."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import builders
import pytest

ROOT = Path(__file__).resolve().parents[2]


class Command:
    """Runs `octile` in a test's own folder."""

    def __init__(self, program, folder):
        self.program = program
        self.folder = folder

    def __call__(self, *words, code=0, **popen):
        """Runs it to its end and checks the exit code. The result has `stdout` and `stderr` as text."""
        with self.start(*words, **popen) as process:
            try:
                stdout, stderr = process.communicate(timeout=600)
            finally:
                process.kill()
        assert process.returncode == code, f"exit code {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(process.args, code, stdout, stderr)

    def json(self, *words, **popen):
        return json.loads(self(*words, "--json", **popen).stdout)

    def error(self, *words, code=2, **popen):
        """The message of a run that must fail."""
        return self(*words, code=code, **popen).stderr.partition("octile: error: ")[2]

    def start(self, *words, **popen):
        defaults = {"cwd": self.folder, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen([self.program, *map(str, words)], **(defaults | popen))


@pytest.fixture(scope="session")
def program():
    """The command's path: $OCTILE, or else the one on PATH."""
    found = shutil.which(os.environ.get("OCTILE", "octile"))
    if found is None:
        pytest.fail("the octile command was not found; install the package or set OCTILE")
    return os.path.abspath(found)


@pytest.fixture
def command(program, tmp_path):
    return Command(program, tmp_path)


@pytest.fixture(scope="session")
def shared():
    """The folder of large test files beside the repository."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture
def conv_model(tmp_path):
    """The path of `builders.conv_net()`."""
    return builders.save(builders.conv_net(), tmp_path / "net.onnx")


@pytest.fixture
def conv_data(tmp_path):
    """A folder of 12 samples for `conv_model`."""
    return builders.save_samples(builders.samples(builders.conv_net(), 12), tmp_path / "samples")
