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
from PIL import Image

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the figures are those of Linux")
QUICK = ("--effort", "quick", "--quantize-all", "--method", "entropy")
MEGABYTE = 10**6


def needed(command, *words):
    return float(re.search(r"needs about ([\d.]+) MB", command.error(*words, "--max-memory", "1MB", code=3))[1])


def at_least_limit(command, *words):
    """The report of a run at the least limit that is accepted, which it must keep."""
    limit = 50
    while (process := command.start(*words, "--max-memory", f"{limit}MB", "--json")).wait(600) == 3:
        asked = re.search(r"needs about (\d+) MB", process.communicate()[1])
        limit = max(int(asked[1]) if asked else 0, round(1.05 * limit))
    report = json.loads(process.communicate()[0])
    assert report["peak_memory"] <= limit * MEGABYTE
    return report


def save_with_data(model, folder, feeds):
    builders.save(model, folder / "net.onnx")
    builders.save_samples(feeds, folder / "data")
    return ["quantize", "net.onnx", "--data", "data"]


def test_memory_does_not_grow_with_the_samples(command, tmp_path):
    builders.save(builders.conv_net(layers=3, channels=16, side=96), tmp_path / "net.onnx")
    np.save(tmp_path / "stack.npy", np.random.default_rng(0).standard_normal((300, 3, 96, 96), np.float32))
    words = ["quantize", "net.onnx", "--data", "stack.npy", "--threads", 1, *QUICK]
    few, many = (command.json(*words, "--samples", count)["peak_memory"] for count in (10, 300))
    assert many < 1.05 * few


def test_a_long_chain_holds_few_tensors_at_once(command, tmp_path):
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


@pytest.mark.parametrize("mode", ["static", "weights8"])
def test_openvino_is_in_the_plan(command, tmp_path, mode):
    model = builders.conv_net(layers=6, channels=256, side=14)
    words = save_with_data(model, tmp_path, builders.samples(model, 8))
    assert "OpenVINO" in json.dumps(at_least_limit(command, *words, "--mode", mode, "--target", "openvino"))


def test_kernels_that_the_dynamic_mode_leaves_in_float_are_in_the_plan(command, tmp_path):
    model = builders.conv_net(layers=8, channels=512, side=7)
    at_least_limit(command, *save_with_data(model, tmp_path, builders.samples(model, 4)), "--mode", "dynamic")


def test_rewritten_weights_are_in_the_plan(command, tmp_path):
    net, width = Builder(), 1024
    x = net.input("x", [1, 64, width])
    for _ in range(4):
        x = net.node("Relu", net.dense(x, width, width))
    model = net.model(x)
    words = [*save_with_data(model, tmp_path, builders.samples(model, 2)), "--target", "openvino"]
    turned = needed(command, *words, "--rewrites", "pointwise") - needed(command, *words, "--rewrites", "none")
    assert turned == pytest.approx(4 * width * width * 4 / MEGABYTE, abs=2)


def test_huge_photos_are_decoded_within_the_limit(command, tmp_path, conv_model):
    (tmp_path / "photos").mkdir()
    for index in range(4):
        Image.linear_gradient("L").rotate(90 * index).convert("RGB").resize((8000, 6000), Image.NEAREST).save(
            tmp_path / f"photos/{index}.png", compress_level=1
        )
    report = command.json("quantize", conv_model, "--data", "photos", "--preprocess", "unit", "--max-memory", "100MB")
    assert report["samples"] == 4 and report["peak_memory"] < 100 * MEGABYTE


def test_the_logits_of_a_large_vocabulary_are_in_the_plan(command, tmp_path):
    builder = Builder()
    x = builder.dense(builder.input("x", [1, 256, 64]), 64, 64)
    model = builder.model(builder.node("MatMul", x, builder.weight(64, 32000, scale=0.1)))
    words = save_with_data(model, tmp_path, builders.samples(model, 4))
    assert at_least_limit(command, *words, "--mode", "weights4")["samples"] >= 2


def test_a_float16_model_is_not_held_widened(command, tmp_path):
    builder = Builder()
    x = builder.input("x", [1, 2048], np.float16)
    weight = builder.random.normal(0, 0.02, (2048, 2048)).astype(np.float16)
    for index in range(16):
        x = builder.node("MatMul", x, builder.constant(np.roll(weight, index, 0)))
    builders.save(builder.model(x), tmp_path / "net.onnx")
    report = at_least_limit(command, "quantize", "net.onnx", "--mode", "weights4", "--effort", "quick", "--no-verify")
    assert report["peak_memory"] < 1.15 * report["float_bytes"]


def test_the_outputs_that_judge_an_upscaler_are_in_the_plan(command, tmp_path):
    builder = Builder()
    x = builder.node("Relu", builder.conv(builder.input("x", [1, 3, 192, 192]), 3, 16))
    model = builder.model(builder.node("DepthToSpace", builder.conv(x, 16, 48, kernel=1), blocksize=4))
    words = save_with_data(model, tmp_path, builders.samples(model, 32))
    tight = at_least_limit(command, *words, "--quantize-all")
    assert any("memory" in message for message in tight["notes"] + tight["warnings"])
    ample = command.json(*words, "--quantize-all", "--max-memory", "4GB")
    assert not any("memory" in message for message in ample["notes"] + ample["warnings"])


def test_sizes_that_shape_inference_cannot_tell_are_measured(command, tmp_path):
    builder = Builder()
    x = builder.input("x", [1, "length", 256])
    for _ in range(6):
        # A target shape that depends on values hides every size after it.
        one = builder.node("Cast", builder.node("Sign", builder.node("ReduceL1", x, keepdims=0)), to=TensorProto.INT64)
        x = builder.node("Reshape", x, builder.node("Mul", builder.node("Shape", x), one))
        scores = builder.node("Softmax", builder.node("MatMul", x, builder.node("Transpose", x, perm=[0, 2, 1])))
        x = builder.dense(builder.node("MatMul", scores, x), 256, 256)
    graph = onnx.helper.make_graph(
        builder.nodes,
        "open",
        builder.inputs,
        [onnx.helper.make_tensor_value_info(x, TensorProto.FLOAT, [1, None, 256])],
        builder.weights,
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)
    feeds = [{"x": builder.random.standard_normal((1, 256, 256), np.float32)} for _ in range(3)]
    words = save_with_data(model, tmp_path, feeds)
    assert command.json(*words, *QUICK, "--max-memory", "150MB")["peak_memory"] < 150 * MEGABYTE


def test_a_peak_over_the_limit_is_reported(command, tmp_path):
    builder = Builder()
    x = builder.input("x", [1, 64])
    # The first sample's values ask for little, and the second's for 256 MB.
    count = builder.node("Cast", builder.node("ReduceMax", x, axes=[1], keepdims=0), to=TensorProto.INT64)
    large = builder.node("Expand", builder.node("ReduceMin", x, axes=[1], keepdims=0), count)
    model = builder.model(builder.node("Add", builder.dense(x, 64, 64), builder.node("ReduceMax", large, keepdims=0)))
    words = save_with_data(
        model, tmp_path, [{"x": np.linspace(0, most, 64, dtype=np.float32)[None]} for most in (4, 64e6)]
    )
    warnings = command.json(*words, *QUICK, "--max-memory", "150MB")["warnings"]
    assert any("over the 150 MB of --max-memory" in warning for warning in warnings)


PLAIN = """
import re, numpy, onnxruntime
onnxruntime.InferenceSession("large.onnx").run(None, dict(numpy.load("data/0000.npz")))
print(1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
"""


@pytest.mark.skipif(not os.environ.get("OCTILE_LARGE_TESTS"), reason="writes 3 GB; set OCTILE_LARGE_TESTS=1")
def test_a_model_over_two_gigabytes(command, tmp_path):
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
