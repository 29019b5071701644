"""The repository's root, and a way to run the command."""

import json
import signal
import subprocess
import time
from pathlib import Path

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

    def kill_once_written(self, checkpoint, *words):
        """Checkpoints go by the clock, so the run is held up most of the time."""
        with self.start(*words, "--quiet", "--threads", 1) as process:
            while not (self.folder / checkpoint).exists():
                assert process.poll() is None, "it ended before its first checkpoint"
                process.send_signal(signal.SIGSTOP)
                time.sleep(0.06)
                process.send_signal(signal.SIGCONT)
                time.sleep(0.002)
            process.kill()

    def start(self, *words, **popen):
        defaults = {"cwd": self.folder, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen([self.program, *map(str, words)], **(defaults | popen))
