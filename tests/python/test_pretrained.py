"""Ten models from several exporters, as they were published."""

import checks
import numpy as np
import onnx
import pytest

import octile

# How each takes photos, and how many of its layers ONNX Runtime can run in integer.
MODELS = {
    "cct_xs_plate_ocr": ({}, 48),
    "deeplabv3": ({"preprocess": "signed"}, 55),
    "mnist_cntk": ({"preprocess": "unit"}, 3),
    "ppocr_cls": ({"preprocess": "signed", "bgr": True, "image_size": (48, 192)}, 54),
    "super_resolution_10": ({"preprocess": "unit"}, 4),
    "tbefn_180x320": ({"preprocess": "unit"}, 36),
    "ultraface_rfb320": ({"mean": 127, "std": 128}, 52),
    "yolox_nano": ({"preprocess": "raw", "bgr": True, "letterbox": True, "pad_value": 114}, 113),
    "yunet_n_dynamic": ({"preprocess": "raw", "bgr": True, "image_size": 160}, 59),
}


def check(path, data, **options):
    result = checks.quantize(path, data, **options)
    quantized, original = result.to_onnx(), onnx.load(path)
    weights = {each.name for each in original.graph.initializer}
    assert list(quantized.graph.input) == [each for each in original.graph.input if each.name not in weights]
    assert list(quantized.graph.output) == list(original.graph.output)
    checks.assert_runs_as_planned(result)
    return result


@pytest.mark.parametrize("name", MODELS)
def test_every_layer_that_can_be_integer_is(shared, name):
    options, integer = MODELS[name]
    report = check(shared / f"data/models/{name}.onnx", shared / "data/coco/calibration", samples=2, **options).report
    assert report.layers.integer == integer
    # Unrefined, the two detectors with depthwise layers are poor. A wrong wire would leave about 0 dB.
    assert report.sqnr_db > (4 if name.startswith(("yolox", "yunet")) else 12)


def test_the_voice_detector_is_integer_inside_its_branches(shared):
    random = np.random.default_rng(0)
    times = np.arange(576) / 16000
    voices = [sum(np.sin(2 * np.pi * pitch * n * times) / n for n in range(1, 9)) for pitch in range(90, 250, 20)]
    feeds = [
        {
            "input": (0.2 * voice + random.normal(0, 0.01, 576))[None].astype(np.float32),
            "state": np.zeros((2, 1, 128), np.float32),
            "sr": np.array(16000),
        }
        for voice in voices
    ]
    path = shared / "data/models/silero_vad.onnx"

    result = check(path, feeds)

    running = checks.optimised(result.to_onnx())
    assert len(checks.nodes_of(running, "QLinearConv")) == 6
    assert "QLinearConv" not in {node.op_type for node in running.graph.node}
    slow = [{"input": feeds[0]["input"][:, ::2], "state": feeds[0]["state"], "sr": np.array(8000)}]
    assert checks.worst_db(onnx.load(path), result.to_onnx(), slow) > 15  # no sample took that branch


def test_a_dry_run_needs_no_data(shared):
    preview = octile.dry_run(shared / "data/models/ultraface_rfb320.onnx", quantize_all=True)
    assert (preview.layers.integer, preview.shapes_known) == (52, True)
