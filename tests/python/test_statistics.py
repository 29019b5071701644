"""Statistics as files and objects: calibrate, merge, and quantizing from them."""

import gc
import os
import pickle
import signal
import time

import builders
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")


def same(a, b):
    methods = ("minmax", "percentile", "mse", "entropy")
    return a.samples == b.samples and a.counts() == b.counts() and all(a.ranges(m) == b.ranges(m) for m in methods)


def constants(path):
    return {each.name: numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer}


def folding_net():
    """Preparing folds its Pad, Identity and BatchNormalization away, and so gives its layers other inputs."""
    b = builders.Builder()
    x = b.conv(b.input("image", ["batch", 3, 16, 16]), 3, 32)
    ones = b.constant(np.linspace(0.5, 2, 32, dtype=np.float32))
    x = b.node("Relu", b.node("BatchNormalization", x, ones, b.weight(32), b.weight(32), ones))
    x = b.node("Pad", x, b.constant(np.array([0, 0, 1, 1, 0, 0, 1, 1])))
    x = b.node("Relu", b.node("Conv", x, b.weight(32, 32, 3, 3, scale=0.1), b.weight(32)))
    return b.model(b.conv(b.node("Identity", x), 32, 32))


@pytest.mark.parametrize("count", [3, 16])
def test_merged_shards_equal_one_run(command, conv_model, conv_data, tmp_path, count):
    whole = command.json("calibrate", conv_model, "--data", conv_data)
    assert (whole["samples"], whole["tensors"], whole["output"]) == (12, 6, "net.stats")
    for index in range(count):
        command("calibrate", conv_model, "--data", conv_data, "--shard", f"{index}/{count}")
    merged = command("merge", *(f"net.{index}.stats" for index in reversed(range(count))), "-o", "all.stats")
    assert "12 samples" in merged.stdout and "warning" not in merged.stderr
    assert same(octile.Statistics.load(tmp_path / "all.stats"), octile.Statistics.load(tmp_path / "net.stats"))
    assert not list(tmp_path.glob("*.checkpoint"))
    for name in ("all", "net"):
        command("quantize", conv_model, "--stats", f"{name}.stats", "--effort", "quick", "-o", f"{name}.int8.onnx")
    assert (tmp_path / "all.int8.onnx").read_bytes() == (tmp_path / "net.int8.onnx").read_bytes()


def test_merge_finds_overlaps_and_gaps(command, conv_model, conv_data, tmp_path):
    for name, shard in {"a": "0/2", "b": "1/3", "c": "1/4"}.items():
        command("calibrate", conv_model, "--data", conv_data, "--shard", shard, "-o", name)
    assert "twice" in command.error("merge", "a", "a", "-o", "all")
    assert "'b' would count 2 items twice" in command.error("merge", "a", "b", "-o", "all")
    assert not (tmp_path / "all").exists()
    assert "9 of the 12 samples" in command("merge", "a", "c", "-o", "all").stderr


@pytest.mark.parametrize("method", ["auto", "entropy"])
@pytest.mark.parametrize("build", [builders.residual_net, builders.mlp, folding_net])
def test_statistics_give_the_model_that_data_does(tmp_path, build, method):
    model = build()
    samples = builders.samples(model, 12)
    options = {"effort": "quick", "method": method, "quantize_all": True}
    octile.quantize(model, samples, **options).save(tmp_path / "data.onnx")
    result = octile.quantize(model, stats=octile.calibrate(model, samples), **options)
    result.save(tmp_path / "stats.onnx")
    assert result.report.samples == 12 and not result.report.verification.synthetic
    expected, got = constants(tmp_path / "data.onnx"), constants(tmp_path / "stats.onnx")
    assert got.keys() == expected.keys() and any(name.endswith("_scale") for name in got)
    for name, array in expected.items():
        np.testing.assert_allclose(got[name], array, rtol=1e-5, atol=int(array.dtype.kind in "iu"), err_msg=name)


def test_quantizing_says_what_it_left_out(command, conv_model, conv_data):
    command("calibrate", conv_model, "--data", conv_data)
    assert "--data" in command("quantize", conv_model, "--stats", "net.stats").stdout


def test_another_model_or_preprocessing_is_refused(command, conv_model, conv_data, tmp_path):
    other = builders.save(builders.conv_net(layers=2), tmp_path / "other.onnx")
    for model in (conv_model, other):
        command("calibrate", model, "--data", conv_data)
    for words in (("quantize", other, "--stats"), ("table", other, "--stats"), ("merge", "-o", "all", "other.stats")):
        assert "another model" in command.error(*words, "net.stats")
    assert "other preprocessing" in command.error("quantize", conv_model, "--stats", "net.stats", "--bgr")


def test_bad_usage_is_named(command, conv_model, conv_data, tmp_path):
    assert "--data" in command.error("calibrate", conv_model)
    assert "would be lost" in command.error("calibrate", conv_model, "--data", conv_data, "-o", conv_model)
    assert "no effect" in command.error("calibrate", conv_model, "--data", conv_data, "--method", "mse")
    assert "not a statistics file" in command.error("merge", conv_model, "-o", "all")
    assert "absent" in command.error("merge", "absent", "-o", "all")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["net.onnx", "samples"]


def test_a_stopped_calibration_resumes(conv_model, tmp_path):
    feeds = builders.samples(builders.conv_net(), 12)
    checkpoint = tmp_path / "progress"

    def reader(stop):
        for index, feed in enumerate(feeds):
            if stop and index == 5:
                time.sleep(2.1)  # a checkpoint falls due
            if stop and index == 10:
                signal.raise_signal(signal.SIGINT)
            yield feed

    with pytest.raises(KeyboardInterrupt):
        octile.calibrate(conv_model, reader(True), checkpoint=checkpoint, threads=1)
    resumed = octile.calibrate(conv_model, reader(False), checkpoint=checkpoint, resume=True, threads=1)
    assert "resumed after" in repr(resumed)
    assert same(resumed, octile.calibrate(conv_model, feeds, threads=1))


def test_the_object_survives_pickling_and_removes_its_file(conv_model, conv_data):
    parts = [octile.calibrate(conv_model, conv_data, shard=(index, 2)) for index in range(2)]
    merged = pickle.loads(pickle.dumps(octile.merge(parts)))
    assert same(merged, octile.calibrate(conv_model, conv_data))
    assert same(merged, octile.merge(parts[0], os.fspath(parts[1])))
    images = np.concatenate([np.load(file)["image"] for file in conv_data.iterdir()])
    assert merged.ranges()["image"] == (images.min(), images.max())
    assert merged.counts()["image"] == (images.size, 0, 0)
    with pytest.raises(octile.InputError, match="percentile"):
        merged.ranges("mse", percentile=99)
    file = os.fspath(merged)
    assert os.path.isfile(file)
    del merged
    gc.collect()
    assert not os.path.exists(os.path.dirname(file))
