"""These tests examine the installed wheel, and work outside the checkout. scripts/test sets them up."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from PIL import Image


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def installed(checkout):
    """The folder of the installed package."""
    spec = importlib.util.find_spec("octile")
    if sys.platform != "linux" or spec is None or checkout / "python" in Path(spec.origin).parents:
        pytest.skip("needs octile installed from a wheel, on Linux: run scripts/test")
    return Path(spec.origin).parent


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a program in the test's folder, with no hint of where the runtimes are, and returns its output."""
    for name in ("OCTILE_ORT_DIR", "OCTILE_OPENVINO_DIR", "PYTHONPATH", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(name, raising=False)

    def run(*command, status=0):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=1800)
        assert done.returncode == status, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout if status == 0 else done.stderr

    return run


@pytest.fixture
def job(tmp_path):
    """Writes model.onnx, samples.npy and photos/, and returns a check of the result in out.onnx."""
    random = np.random.default_rng(0)
    shapes = {"w1": (32, 3, 3, 3), "w2": (32, 32, 3, 3), "w3": (32, 32, 3, 3)}
    weights = [numpy_helper.from_array(random.normal(0, 0.1, s).astype(np.float32), n) for n, s in shapes.items()]
    graph = onnx.parser.parse_graph("""
        net (float[1, 3, 32, 32] x) => (float[1, 32, 26, 26] y) {
            a = Conv(x, w1)
            b = Relu(a)
            c = Conv(b, w2)
            d = Relu(c)
            y = Conv(d, w3)
        }""")
    graph.initializer.extend(weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), tmp_path / "model.onnx"
    )

    pixels = random.integers(0, 256, (18, 32, 32, 3), dtype=np.uint8)
    samples = (pixels.transpose(0, 3, 1, 2) / 255).astype(np.float32, order="C")
    np.save(tmp_path / "samples.npy", samples)
    (tmp_path / "photos").mkdir()
    for index, photo in enumerate(pixels):
        Image.fromarray(photo).save(tmp_path / "photos" / f"{index}.{('jpg', 'png', 'webp')[index % 3]}")

    def check_result():
        assert any(node.op_type == "DequantizeLinear" for node in onnx.load(tmp_path / "out.onnx").graph.node)
        expected, found = (
            onnxruntime.InferenceSession(tmp_path / name).run(None, {"x": samples[:1]})[0]
            for name in ("model.onnx", "out.onnx")
        )
        assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected)

    return check_result
