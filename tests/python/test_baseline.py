"""The default effort keeps its accuracy and its size on pretrained models. Run this file to print today's figures."""

import checks
import pretrained
import pytest

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")

SLACK_DB = 1.5

PHOTOS, PASSAGES = pretrained.photo_crops, pretrained.passages

# The model, its data and options, then the recorded SQNR on held-out samples and the most bytes.
BASELINES = {
    "resnet18": (pretrained.resnet18, PHOTOS, {}, 35.9, 11_900_000),
    "mobilenet_v3": (pretrained.mobilenet_v3, PHOTOS, {}, 21.2, 7_200_000),
    "mobilenet_v3 for OpenVINO": (pretrained.mobilenet_v3, PHOTOS, {"target": "openvino"}, 20.9, 5_900_000),
    "minilm": (pretrained.minilm, PASSAGES, {}, 23.0, 24_000_000),
    "minilm for OpenVINO": (pretrained.minilm, PASSAGES, {"target": "openvino"}, 23.5, 24_000_000),
    "minilm in 4 bits": (pretrained.minilm, PASSAGES, {"mode": "weights4"}, 18.5, 21_300_000),
}


def measure(make_model, make_feeds, options):
    model, feeds = make_model(), make_feeds(72)
    result = octile.quantize(model, feeds[24:], max_memory="4GB", **options)
    # Node by node, so that the figure does not hang on this processor's integer kernels.
    return checks.worst_db(model, result.to_onnx(), feeds[:24], literal=True), result.report.bytes


@pytest.mark.parametrize("name", BASELINES)
def test_the_default_is_as_accurate_and_as_small_as_recorded(name):
    *case, recorded_db, most_bytes = BASELINES[name]
    db, size = measure(*case)
    assert db >= recorded_db - SLACK_DB
    assert size <= most_bytes


def test_the_image_models_are_wired_as_they_were_trained():
    cat = pretrained.photo_crops(2)[1:]
    for model in (pretrained.resnet18(), pretrained.mobilenet_v3()):
        assert 281 <= checks.outputs(model, cat)[0].argmax() <= 285  # ImageNet's house cats


if __name__ == "__main__":
    for name, (*case, _, _) in BASELINES.items():
        print(name, *measure(*case), sep=", ")
