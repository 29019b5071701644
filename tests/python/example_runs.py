"""Runs the files of examples/ as their users do, on small photos."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def run_example(name, *words, code=0, env=None):
    """Returns what it wrote to standard error."""
    command = [sys.executable, EXAMPLES / name, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, env=env)
    assert done.returncode == code, done.stderr
    return done.stderr


def save_photos(folder, count, side=16):
    """Returns their pixels, NCHW."""
    folder.mkdir()
    pixels = np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8)
    for index, photo in enumerate(pixels):
        Image.fromarray(photo).save(folder / f"{index:03}.png")
    return pixels.transpose(0, 3, 1, 2)
