"""Ultralytics' quantizing exports. Its weights cannot be fetched here, so the networks' are random."""

import json

import numpy as np
import onnx
import pretrained
import pytest
from PIL import Image

SIDE = 224


@pytest.fixture
def photos():
    """From 0 to 1."""
    feeds = np.concatenate([feed["image"] for feed in pretrained.photo_crops(20)])
    return ((feeds - feeds.min()) / np.ptp(feeds)).astype(np.float32)


@pytest.fixture
def export(under_both, tmp_path, photos, monkeypatch):
    """Gives the float model's output for the last photo, and the two exports."""
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path / "settings"))
    import torch
    from ultralytics import YOLO

    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()
    for index, photo in enumerate(photos[:16]):
        Image.fromarray((photo.transpose(1, 2, 0) * 255).astype(np.uint8)).save(tmp_path / f"images/{index}.png")
        (tmp_path / f"labels/{index}.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    (tmp_path / "data.yaml").write_text(
        json.dumps({"path": str(tmp_path), "train": "images", "val": "images", "nc": 80})
    )

    def run(network, **settings):
        torch.manual_seed(0)
        model = YOLO(f"{network}.yaml")
        for module in model.model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):  # without statistics, the signal dies out within a few layers
                module.momentum = 1
                torch.nn.init.constant_(module.weight, 0.3)
        with torch.no_grad():
            model.model.train()(torch.from_numpy(photos[:16]))
        model.save(tmp_path / "net.pt")
        with torch.no_grad():
            expected = YOLO(tmp_path / "net.pt").model.eval()(torch.from_numpy(photos[-1:]))[0].numpy()
        return expected, *under_both(
            "ultralytics_export.py", tmp_path / "net.pt", tmp_path / "data.yaml", json.dumps(settings)
        )

    return run


def size_of(path):
    """Of the file, or of an IR's weights."""
    return (path if path.is_file() else path / "net.bin").stat().st_size


@pytest.mark.parametrize(("network", "form"), [("yolov8n", "onnx"), ("yolov8n", "openvino"), ("yolo11n", "openvino")])
def test_int8(export, photos, network, form):
    expected, real, own = export(network, format=form, quantize=8)
    import torch
    from ultralytics.nn.autobackend import AutoBackend

    outputs = [np.asarray(AutoBackend(str(each))(torch.from_numpy(photos[-1:]))) for each in (real, own)]
    real_sqnr, sqnr = (10 * np.log10(np.sum(expected**2) / np.sum((expected - each) ** 2)) for each in outputs)
    print(f"{size_of(real):,} bytes and {real_sqnr:.1f} dB; octile {size_of(own):,} and {sqnr:.1f}")
    assert own.name == real.name and size_of(own) != size_of(real)
    assert size_of(own) < 1.1 * size_of(real)
    assert sqnr > 40  # a random network is chaotic, so the two figures rank nothing


def test_qualcomms_compiler_takes_the_whole_model(export):
    _, *paths = export("yolov8n", format="qnn")
    real, own = ([node.op_type for node in onnx.load(each).graph.node] for each in paths)
    print(f"{size_of(paths[0]):,} bytes as {real}; octile {size_of(paths[1]):,} as {own}")
    assert size_of(paths[0]) != size_of(paths[1])
    assert own == real == ["EPContext"]
