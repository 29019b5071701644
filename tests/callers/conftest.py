"""Runs a caller's script on the real libraries and on octile, with all telemetry and downloads off."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "python"))  # for its models and checks
os.environ |= {
    "CI": "true",
    "NNCF_CI": "true",
    "OLIVE_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_OFFLINE": "true",
}


@pytest.fixture
def under_both(tmp_path):
    """Runs a script of this folder in tmp_path/real and tmp_path/octile, and gives the path that each printed last."""
    settings = tmp_path / "settings" / "Ultralytics"
    settings.mkdir(parents=True)
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):  # or Ultralytics fetches them
        (settings / font).touch()

    def run(script, *words):
        for name, switch in (("real", []), ("octile", ["-m", "octile.compat"])):
            (tmp_path / name).mkdir()
            command = [sys.executable, *switch, Path(__file__).with_name(script), *words]
            environment = os.environ | {"YOLO_CONFIG_DIR": str(settings.parent)}
            done = subprocess.run(command, cwd=tmp_path / name, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"under {name}:\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}"
            yield tmp_path / name / done.stdout.splitlines()[-1]

    return run
