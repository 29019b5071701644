"""Olive's passes on pretrained models."""

import json

import builders
import numpy as np
import onnx
import pretrained
import pytest
from drop_ins import interface

CPU, QNN = "CPUExecutionProvider", "QNNExecutionProvider"


@pytest.mark.parametrize(
    ("name", "provider", "settings"),
    [
        ("OnnxStaticQuantization", CPU, {"data": True}),
        ("OnnxStaticQuantization", QNN, {"data": True, "precision": "uint8", "activation_type": "uint16"}),
        ("OnnxDynamicQuantization", CPU, {"precision": "uint8"}),
        ("OnnxQuantizationPreprocess", CPU, {}),
        ("QNNPreprocess", QNN, {"inputs_to_make_channel_last": []}),
        ("OpenVINOQuantization", CPU, {"data": True}),
        ("OpenVINOQuantizationWithAccuracy", CPU, {"data": True, "max_drop": 0.2}),
        ("OpenVINOWeightCompression", CPU, {"compress_config": {"mode": "INT8_SYM"}}),
    ],
)
def test_a_pass(under_both, tmp_path, name, provider, settings):
    (tmp_path / "float").mkdir()
    make, feeds = pretrained.resnet18, pretrained.photo_crops(24)
    np.save(tmp_path / "samples.npy", np.concatenate([feed["image"] for feed in feeds[:16]]))
    if name.endswith("Compression"):  # what NNCF makes of ResNet-18 does not run on ONNX Runtime
        make, feeds = lambda: onnx.version_converter.convert_version(pretrained.minilm(), 14), pretrained.passages(24)
    model = builders.save(make(), tmp_path / "float/model.onnx")
    paths = list(under_both("olive_pass.py", model, tmp_path / "samples.npy", name, provider, json.dumps(settings)))
    real, own = map(onnx.load, paths)
    real_sqnr, sqnr = (builders.sqnr(model, each, feeds[16:]) for each in paths)
    print(f"{real.ByteSize():,} bytes and {real_sqnr:.1f} dB; octile {own.ByteSize():,} and {sqnr:.1f}")
    assert paths[0].name == paths[1].name
    assert interface(own) == interface(real)
    assert ("octile.decisions" in [each.key for each in own.metadata_props]) == ("Preprocess" not in name)
    assert own.ByteSize() < 1.1 * real.ByteSize()
    assert sqnr > real_sqnr - 1.5
