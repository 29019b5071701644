"""Calibration tables, read back with ONNX Runtime's own classes."""

import json
import struct

import builders
import numpy as np
import onnx
import pytest
from onnxruntime.quantization.CalTableFlatBuffers.TrtTable import TrtTable

import octile

TRIO = ["calibration.cache", "calibration.flatbuffers", "calibration.json"]


def old_net():
    """Preparing would fold its normalisation and Identity, and raising its opset adds tensors around the Softmax."""
    b = builders.Builder()
    x = b.conv(b.input("input:0", [1, 3, 8, 8]), 3, 4)
    ones = b.constant(np.ones(4, np.float32))
    x = b.node("BatchNormalization", x, ones, b.constant(np.full(4, -9, np.float32)), b.weight(4), ones)
    half = b.node("Constant", value=onnx.numpy_helper.from_array(np.float32(0.5)))
    return b.model(b.node("Softmax", b.node("Mul", b.node("Identity", x), half), axis=1), opset=11)


@pytest.fixture
def extremes(tmp_path):
    """Saves net.onnx and samples/, and gives each float tensor's true extremes."""
    model = old_net()
    feeds = builders.samples(model, 6)
    builders.save(model, tmp_path / "net.onnx")
    builders.save_samples(feeds, tmp_path / "samples")
    names = [node.output[0] for node in model.graph.node]
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    runs = [[feed["input:0"], *builders.run(model, feed)] for feed in feeds]
    seen = zip(["input:0", *names], zip(*runs, strict=True), strict=True)
    return {name: (np.min(arrays), np.max(arrays)) for name, arrays in seen}


def magnitudes(extremes):
    return pytest.approx({name: max(-low, high) for name, (low, high) in extremes.items()}, rel=1e-5)


@pytest.mark.parametrize("source", [("--data", "samples"), ("--stats", "net.stats")])
def test_tensorrt_cache_holds_every_tensor(command, extremes, tmp_path, source):
    command("calibrate", "net.onnx", "--data", "samples")
    command("table", "net.onnx", *source, "--format", "tensorrt", "-o", "t.cache", "--header", "TRT-8601-MinMax")
    header, *lines = (tmp_path / "t.cache").read_text().splitlines()
    entries = [line.rpartition(": ") for line in lines]
    assert header == "TRT-8601-MinMax"
    assert {name: 127 * struct.unpack(">f", bytes.fromhex(bits))[0] for name, _, bits in entries} == magnitudes(
        extremes
    )


def test_onnxruntime_reads_the_trio(command, extremes, tmp_path):
    summary = command.json("table", "net.onnx", "--data", "samples", "--format", "onnxruntime", "-o", "out")
    assert sorted(each.name for each in (tmp_path / "out").iterdir()) == TRIO and len(summary["files"]) == 3
    table = TrtTable.GetRootAs((tmp_path / "out/calibration.flatbuffers").read_bytes(), 0)
    entries = [table.Dict(index) for index in range(table.DictLength())]
    assert {entry.Key().decode(): float(entry.Value()) for entry in entries} == magnitudes(extremes)
    lines = map(str.split, (tmp_path / "out/calibration.cache").read_text().splitlines())
    assert {name: float(value) for name, value in lines} == magnitudes(extremes)
    for name, entry in json.loads((tmp_path / "out/calibration.json").read_text())["data"].items():
        assert (*entry["lowest"]["data"], *entry["highest"]["data"]) == pytest.approx(extremes[name], rel=1e-5)


def test_the_trio_is_written_whole_or_not_at_all(command, extremes, tmp_path):
    (tmp_path / "t.flatbuffers").write_text("old")
    (tmp_path / "t.cache").mkdir()
    words = ("table", "net.onnx", "--format", "onnxruntime")
    assert "t.cache" in command.error(*words, "--data", "samples", "-o", "t.json")
    assert "absent" in command.error(*words, "--data", "absent", "-o", "out")
    with pytest.raises(octile.InputError, match="one line"):
        octile.Table({"a\nb": (0, 1)}).save(tmp_path / "out", "onnxruntime")
    assert (tmp_path / "t.flatbuffers").read_text() == "old"
    assert sorted(each.name for each in tmp_path.iterdir()) == ["net.onnx", "samples", "t.cache", "t.flatbuffers"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "--data or --stats"),
        (("--data", "samples", "--stats", "x"), "keep one"),
        (("--data", "samples", "--format", "tflite"), "tensorrt, onnxruntime or aimet"),
        (("--data", "samples", "--header", "8601"), "TRT-VERSION-ALGORITHM"),
        (("--data", "samples", "--format", "onnxruntime", "--header", "TRT-1-A"), "no effect"),
        (("--data", "samples", "-o", "net.onnx"), "would be lost"),
    ],
)
def test_bad_usage_is_named(command, extremes, words, message):
    assert message in command.error("table", "net.onnx", *words)


def test_a_method_narrows_the_ranges_alike_from_data_and_statistics(conv_model, conv_data):
    options = {"method": "percentile", "percentile": 99}
    narrow = octile.table(conv_model, conv_data, **options)
    images = np.concatenate([np.load(file)["image"] for file in conv_data.iterdir()])
    assert narrow.ranges["image"][1] == pytest.approx(np.percentile(abs(images), 99), rel=0.005)
    assert octile.table(conv_model, stats=octile.calibrate(conv_model, conv_data), **options) == narrow


@pytest.mark.filterwarnings("ignore::octile.OctileWarning")
@pytest.mark.parametrize("ending", [".json", ".flatbuffers", ".cache", ".trt"])
def test_a_table_can_be_quantized_from(conv_model, conv_data, tmp_path, ending):
    table = octile.table(conv_model, conv_data)
    table.save(tmp_path / "t.json", "onnxruntime")
    table.save(tmp_path / "t.trt")
    result = octile.quantize(
        conv_model, ranges=tmp_path / f"t{ending}", effort="quick", target="tensorrt", quantize_all=True
    )
    assert result.plan.quantizer_at("relu0_out").scales[0] == pytest.approx(table.ranges["relu0_out"][1] / 127, 0.01)
    assert builders.sqnr(conv_model, result.to_bytes(), builders.samples(builders.conv_net(), 4)) > 25


def test_a_half_precision_model_has_its_ends_in_the_table():
    b = builders.Builder()
    model = b.model(b.node("Neg", b.node("Relu", b.input("x", [1, 2], np.float16))))
    feeds = [np.float16([[-1, 3]])]
    expected = {"x": (-1, 3), "relu0_out": (0, 3), "neg0_out": (-3, 0)}
    assert octile.table(model, feeds).ranges == expected
    assert octile.table(model, stats=octile.calibrate(model, feeds)).ranges == expected
