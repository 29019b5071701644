"""Peak memory of the command, as the system counted it for that process."""

import json
import os
import re
import subprocess
import sys

import builders
import numpy as np
import onnx
import pytest
from builders import Builder
from onnx import TensorProto

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the figures are those of Linux")
QUICK = ("--effort", "quick", "--quantize-all", "--method", "entropy")
MEGABYTE = 10**6


def needed(command, *words):
    return float(re.search(r"needs about ([\d.]+) MB", command.error(*words, "--max-memory", "1MB", code=3))[1])


def test_memory_does_not_grow_with_the_samples(command, tmp_path):  # H1
    builders.save(builders.conv_net(layers=3, channels=16, side=96), tmp_path / "net.onnx")
    np.save(tmp_path / "stack.npy", np.random.default_rng(0).standard_normal((300, 3, 96, 96), np.float32))
    words = ["quantize", "net.onnx", "--data", "stack.npy", "--threads", 1, *QUICK]
    few, many = (command.json(*words, "--samples", count)["peak_memory"] for count in (10, 300))
    assert many < 1.05 * few


def test_a_long_chain_holds_few_tensors_at_once(command, tmp_path):  # H2
    builder = Builder()
    x = builder.input("x", [1, 16, 256, 256])
    x = builder.node("Mul", x, builder.node("Cast", builder.input("w", [], np.float64), to=TensorProto.FLOAT))
    for _ in range(60):  # 4 MB each
        x = builder.node("Relu", builder.conv(x, 16, 16, kernel=1))
    model = builder.model(x)
    builders.save(model, tmp_path / "net.onnx")
    words = [
        "quantize",
        "net.onnx",
        "--data",
        builders.save_samples(builders.samples(model, 1), tmp_path / "data"),
        *QUICK,
    ]

    limit = int(needed(command, *words)) + 1

    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "net.onnx"]
    assert command.json(*words, "--max-memory", f"{limit}MB")["peak_memory"] < limit * MEGABYTE < 150 * MEGABYTE


def test_a_later_sample_that_is_too_large_is_refused_by_name(command, tmp_path):
    builder = Builder()
    x = builder.node("Relu", builder.conv(builder.input("x", [1, 1, "height", "width"]), 1, 256, kernel=1))
    builders.save(builder.model(builder.conv(x, 256, 1, kernel=1)), tmp_path / "net.onnx")
    builders.save_samples([{"x": np.ones((1, 1, side, side), np.float32)} for side in (8, 64, 1024)], tmp_path / "data")
    words = ["quantize", "net.onnx", "--data", "data", "--max-memory", "300MB", *QUICK]
    assert re.match(r".*0002.npz' needs about [\d.]+ GB", command.error(*words, code=3))


PLAIN = """
import re, numpy, onnxruntime
onnxruntime.InferenceSession("large.onnx").run(None, dict(numpy.load("data/0000.npz")))
print(1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
"""


@pytest.mark.skipif(not os.environ.get("OCTILE_LARGE_TESTS"), reason="writes 3 GB; set OCTILE_LARGE_TESTS=1")
def test_a_model_over_two_gigabytes(command, tmp_path):  # H26
    side, layers = 4096, 33
    builder = Builder()
    x = builder.input("x", [4, side])
    weight = builder.random.standard_normal((side, side), np.float32) / side**0.5
    with open(tmp_path / "large.bin", "wb") as file:
        for index in range(layers):
            tensor = TensorProto(name=f"w{index}", data_type=TensorProto.FLOAT, dims=weight.shape)
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in {"location": "large.bin", "offset": file.tell(), "length": weight.nbytes}.items():
                tensor.external_data.add(key=key, value=str(value))
            np.roll(weight, index, 0).tofile(file)
            builder.weights.append(tensor)
            x = builder.node("MatMul", x, tensor.name)
    output = onnx.helper.make_tensor_value_info(x, TensorProto.FLOAT, [4, side])
    graph = onnx.helper.make_graph(builder.nodes, "large", builder.inputs, [output], builder.weights)
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)
    (tmp_path / "large.onnx").write_bytes(model.SerializeToString())
    builders.save_samples(builders.samples(model, 4), tmp_path / "data")
    try:
        plain = json.loads(subprocess.check_output([sys.executable, "-c", PLAIN], cwd=tmp_path))
        report = command.json("quantize", "large.onnx", "--data", "data", *QUICK[:3])
    finally:
        for path in tmp_path.glob("large.*"):
            path.unlink()

    print(f"plain inference {plain // MEGABYTE} MB, octile {report['peak_memory'] // MEGABYTE} MB")
    assert report["float_bytes"] > 2**31 > 3.5 * report["bytes"]
    assert (report["layers"]["integer"], report["sqnr_db"] > 15) == (layers, True)
    assert report["peak_memory"] < 1.25 * plain
