"""Fixtures for every test: the command, the shared folder, and a small model with samples."""

import os
import shutil
import signal

import builders
import pytest
from harness import ROOT, Command

# A background job inherits an ignored SIGINT. Python would leave it so, here and in the processes that tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
