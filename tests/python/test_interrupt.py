"""Real signals and a real terminal, during a calibration that would take minutes."""

import os
import re
import select
import signal
import struct
import subprocess
import sys

import builders
import numpy as np
import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and pseudo-terminals")

SCRIPT = """
import sys, octile
try:
    octile.quantize("slow.onnx", "stack.npy", samples="all", effort="quick", quantize_all=True, threads=1)
except KeyboardInterrupt:
    sys.exit(42)
"""


@pytest.fixture
def long_run(tmp_path):
    builders.save(builders.conv_net(layers=8, channels=256, side=24), tmp_path / "slow.onnx")
    np.save(tmp_path / "stack.npy", np.random.default_rng(0).standard_normal((2000, 3, 24, 24), np.float32))
    return ["quantize", "slow.onnx", "--data", "stack.npy", "--samples", "all", "--effort", "quick", "--threads", 1]


@pytest.fixture
def terminal():
    """The ends of a 72-column pseudo-terminal: ours, and the child's."""
    import fcntl
    import termios

    ends = os.openpty()
    fcntl.ioctl(ends[1], termios.TIOCSWINSZ, struct.pack("HHHH", 24, 72, 0, 0))
    yield ends
    for end in ends:
        os.close(end)


def read_until(file, pattern):
    seen = b""
    while not re.search(pattern, seen):
        assert select.select([file], [], [], 120)[0], seen
        more = os.read(file, 4096)
        assert more, seen
        seen += more
    return seen.decode(errors="replace")


def interrupt(process, watched, pattern, number=signal.SIGINT):
    """Signals once the pattern shows. Returns what was seen until then, and the standard output."""
    try:
        seen = read_until(watched, pattern)
        process.send_signal(number)
        return seen, process.communicate(timeout=20)[0]
    finally:
        process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_command(command, long_run, tmp_path, number):
    with command.start(*long_run, "--json") as process:
        seen, stdout = interrupt(process, process.stderr.fileno(), rb"Calibrating: \d+/2000, .*\n", number)

    assert process.returncode == 130
    assert '"kind": "interrupted"' in stdout
    assert "\r" not in seen
    assert {path.name for path in tmp_path.iterdir()} <= {"slow.onnx", "stack.npy", "slow.int8.onnx.checkpoint"}


def test_a_terminal_gets_a_bar(command, long_run, terminal):
    bar = rb"\rCalibrating \[[#.]+\] \d+/2000, [\d.]+ (samples/s|s/sample), [\d:]+ left"
    with command.start(*long_run, stderr=terminal[1], env=os.environ | {"TERM": "xterm"}) as process:
        seen, _ = interrupt(process, terminal[0], bar)

    assert process.returncode == 130
    assert "\n" not in seen
    assert max(map(len, seen.split("\r"))) < 72


def test_ctrl_c_ends_work_that_cannot_be_stopped(command, conv_model, tmp_path):
    os.mkfifo(tmp_path / "config")
    # Opening the pipe waits for the command, which then blocks in reading it.
    with command.start("quantize", conv_model, "--config", "config") as process, open(tmp_path / "config", "w"):
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=20) == 130


def test_python_shows_a_bar_and_raises_keyboard_interrupt(long_run, terminal, tmp_path):
    words = [sys.executable, "-c", SCRIPT]
    with subprocess.Popen(words, cwd=tmp_path, stderr=terminal[1]) as process:
        interrupt(process, terminal[0], rb"Calibrating: .*\d+/2000")
    assert process.returncode == 42


def test_python_exits_cleanly_while_a_daemon_thread_works(long_run, tmp_path):
    script = (
        "import threading, octile\n"
        "working = threading.Event()\n"
        "options = dict(samples='all', progress=lambda step: step.stage == 'Calibrating' and working.set())\n"
        "threading.Thread(target=lambda: octile.quantize('slow.onnx', 'stack.npy', **options), daemon=True).start()\n"
        "assert working.wait(100)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_warning_shows_once_on_a_terminal(command, conv_model, conv_data, terminal):
    words = ["quantize", conv_model, "--data", conv_data, "--effort", "quick", "--resume"]
    assert "Warning: there is no checkpoint" in command(*words).stdout  # a summary in a file keeps it
    with command.start(*words, stdout=terminal[1], stderr=terminal[1]):
        assert read_until(terminal[0], rb"Saved ").count("there is no checkpoint") == 1
