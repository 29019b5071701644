"""The guides' commands and scripts work as they are printed, and the manual's links lead somewhere.

Their export commands are not run. Small models and a few samples stand under the names that the guides give them.
"""

import importlib.util
import json
import re
from importlib import resources

import builders
import folders
import manual
import numpy as np
import pretrained
import pytest
from harness import ROOT
from manual import Guide
from PIL import Image
from test_evaluate_detectors import Scenes
from test_real_folders import exporters_python, genai, needs_exporters

GUIDES = sorted((ROOT / "docs/guides").glob("*.md"))
CATS = range(281, 286)
# scikit-image's photos of things that ImageNet has a class for: a tiger cat, espresso and a moped.
CLASSES = {"chelsea.png": 282, "coffee.png": 967, "motorcycle_left.png": 665}


def photo(name):
    with Image.open(resources.files("skimage") / "data" / name) as image:
        return image.convert("RGB")


def save_photos(folder):
    """The calibration photos and the labelled ones of the classifier's guide."""
    for name in ("photos", "val"):
        (folder / name).mkdir()
    for name in pretrained.PHOTOS:
        photo(name).save(folder / f"photos/{name}.jpg")
        photo(name).transpose(Image.FLIP_LEFT_RIGHT).save(folder / f"photos/flipped-{name}.jpg")
    for name in CLASSES:
        photo(name).save(folder / "val" / name)
    (folder / "val.txt").write_text("".join(f"{name} {label}\n" for name, label in CLASSES.items()))


def float_share(report):
    return sum(each["share"] for each in report["widths"] if each["width"] != "int8")


def test_classifier(command, tmp_path):
    builders.save(pretrained.resnet18(), tmp_path / "resnet18.onnx")
    save_photos(tmp_path)
    photo("chelsea.png").save(tmp_path / "cat.jpg")
    guide = Guide("classifier", command)

    result, evaluation, careful, comparison = guide.follow()

    assert result["task"]["name"] == "classify" and not result["verification"]["poor"]
    assert result["bytes"] < 0.3 * result["float_bytes"]
    assert evaluation["labelled"] and evaluation["samples"] == len(CLASSES)
    assert evaluation["others"]["top-5"] == {"float": 100, "quantized": 100}
    assert int(guide.run_script("cat.jpg")) in CATS
    assert careful["sqnr_db"] >= max(36, result["sqnr_db"])
    assert comparison["worst_layers"][0]["node"] in (tmp_path / "report.html").read_text("utf-8")


def test_yolo(command, tmp_path):
    Scenes(tmp_path, "yolov8").path.rename(tmp_path / "val.json")
    (tmp_path / "float.onnx").rename(tmp_path / "yolo.onnx")
    (tmp_path / "scenes").rename(tmp_path / "val")
    (tmp_path / "photos").mkdir()
    random = np.random.default_rng(1)
    for index in range(16):
        Image.fromarray(random.integers(0, 256, (48, 64, 3), np.uint8)).save(tmp_path / f"photos/{index}.png")
    photo("coffee.png").resize((640, 480)).save(tmp_path / "frame.jpg")
    guide = Guide("yolo", command)

    result, evaluation, camera, careful = guide.follow()

    assert result["task"]["name"] == camera["task"]["name"] == "detect"
    assert result["bytes"] < 0.5 * result["float_bytes"]
    assert evaluation["labelled"] and evaluation["metric"] == "mAP"
    assert evaluation["float"] > 10 and evaluation["drop"] < 5
    assert guide.run_script("frame.jpg") == "(1, 7, 84)\n"
    kept = command.json("evaluate", "yolo.onnx", careful["output"], "--data", "photos", "--preprocess", "yolo")
    assert kept["quantized"] >= 95


def test_chat_model(command, tmp_path):
    folders.chat_model(tmp_path / "smollm")
    (tmp_path / "corpus.txt").write_text(folders.words(2000))
    (tmp_path / "held-out.txt").write_text(folders.words(500, seed=1))

    result, evaluation, careful = (each["files"][0]["summary"] for each in Guide("chat-model", command).follow())

    assert result["task"]["name"] == "language" and result["layers"]["integer"] == 0
    assert result["bytes"] < 0.25 * result["float_bytes"]
    assert evaluation["task"] == "language" and evaluation["agreement"]["value"] > 80
    assert careful["bytes"] > result["bytes"] and careful["sqnr_db"] > result["sqnr_db"]


@needs_exporters
def test_the_chat_script_answers(command, tmp_path, monkeypatch):
    genai(tmp_path / "smollm")
    command("quantize", "smollm", "--mode", "weights4", "--effort", "quick", "--no-verify", "-o", "smollm-int4")
    monkeypatch.chdir(tmp_path)

    assert "Paris" in exporters_python("-c", Guide("chat-model", command).script("genai"))


def test_whisper(command, tmp_path):
    folders.speech_model(tmp_path / "whisper")
    folders.recordings(tmp_path / "recordings")
    folders.recordings(tmp_path / "more-recordings", 3)

    result, evaluation, careful = Guide("whisper", command).follow()

    def modes(report):
        return {each["role"]: each["summary"]["mode"] for each in report["files"]}

    assert modes(result) == {"encoder": "auto", "decoder": "weights8"}
    assert modes(careful) == {"encoder": "weights8", "decoder": "weights8"}
    assert all(each["summary"]["bytes"] < 0.5 * each["summary"]["float_bytes"] for each in result["files"])
    assert result["transcripts"][0]["held_out"]
    (transcript,) = evaluation["transcripts"]
    assert transcript["samples"] == 3 and transcript["errors"] < 0.5 * transcript["length"]
    assert json.loads((tmp_path / "whisper-int8/preprocessor_config.json").read_text())


def test_phone(command, tmp_path):
    builders.save(pretrained.mobilenet_v3(), tmp_path / "mobilenetv3.onnx")
    save_photos(tmp_path)

    cpu, npu, evaluation, careful = Guide("phone", command).follow()

    assert not any(each["verification"]["poor"] for each in (cpu, npu, careful))
    assert tuple(map(int, cpu["needs"]["version"].split("."))) <= (1, 20)
    assert [each["others"]["top-5"]["quantized"] for each in evaluation["results"]] == [100, 100]
    assert float_share(npu) < float_share(careful) <= 0.5
    if importlib.util.find_spec("onnxruntime_qnn"):
        assert not npu["compilation"]["refusal"] and not npu["compilation"]["on_cpu"]


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_what_is_not_run_is_at_least_valid(command, page):
    known = re.findall(r"--[\w-]+", command("quantize", "--help").stdout)
    assert set(re.findall(r"(?<![\w-])--[a-z][\w-]*", manual.prose(page))) <= set(known)
    for language, text in Guide(page.stem, command).blocks:
        if language == "python":
            compile(text, page.name, "exec")


def test_every_guide_is_followed():
    assert {f"test_{page.stem.replace('-', '_')}" for page in GUIDES} <= set(globals())


def test_links_resolve():
    broken = [
        f"{page.relative_to(ROOT)}: {path.name}#{anchor}"
        for page in manual.PAGES
        for path, anchor in manual.links(page)
        if not path.exists() or (anchor and anchor not in manual.anchors(path))
    ]
    assert not broken


def test_the_readme_links_to_every_page():
    readme, *pages = manual.PAGES
    assert set(pages) <= {path for path, _ in manual.links(readme)}
