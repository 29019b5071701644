"""`evaluate` gives the mAP that pycocotools gives for the same outputs."""

import json

import builders
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from test_evaluate import PAIR, planar, save_pair

SIDE, CATEGORIES = 64, [3, 7, 20]
CELLS = np.array([(x, y, step) for step in (8, 16, 32) for y in range(SIDE // step) for x in range(SIDE // step)], "f")
ON_SCENES = (*PAIR, "--data", "scenes", "--preprocess", "yolo", "--resize-filter", "nearest")


def detector(layout):
    """Three strides of random features, as rows of a box, an objectness and three classes."""
    builder = builders.Builder()
    node, constant = builder.node, builder.constant
    x = node("Sub", builder.input("x", [1, 3, SIDE, SIDE]), constant(np.float32(0.5)))
    heads = [
        node("Conv", x, builder.weight(8, 3, step, step, scale=2 / step), strides=[step] * 2) for step in (8, 16, 32)
    ]
    rows = node("Concat", *[node("Reshape", head, constant([1, 8, -1])) for head in heads], axis=2)
    rows = node("Transpose", rows, perm=[0, 2, 1])

    def columns(first, end):
        return node("Slice", rows, constant([first]), constant([end]), constant([2]))

    def scaled(values, factor):
        return node("Mul", values, constant(np.float32(factor)))

    centres, sizes = columns(0, 2), node("Add", scaled(columns(2, 4), 0.2), constant(np.float32(1)))
    scores = node("Sigmoid", node("Sub", scaled(columns(4, 8), 2), constant(np.float32([2, 0, 0, 0]))))
    if layout != "yolox":
        centres = scaled(node("Add", centres, constant(CELLS[:, :2])), CELLS[:, 2:])
        sizes = scaled(node("Exp", sizes), CELLS[:, 2:])
    if layout == "yolov8":
        scores = node("Sigmoid", node("Sub", scaled(columns(5, 8), 2), constant(np.float32(4))))
    joined = node("Concat", centres, sizes, scores, axis=2)
    return builder.model(node("Transpose", joined, perm=[0, 2, 1]) if layout == "yolov8" else joined)


def survivors(boxes, scores):
    order = [index for index in np.argsort(-scores, kind="stable") if scores[index] > 0.01]
    while order:
        best, *rest = order
        yield best
        corner = np.minimum(boxes[best, :2] + boxes[best, 2:], boxes[rest, :2] + boxes[rest, 2:])
        shared = (corner - np.maximum(boxes[best, :2], boxes[rest, :2])).clip(0).prod(1)
        order = list(np.array(rest, int)[shared / (boxes[best, 2:].prod() + boxes[rest, 2:].prod(1) - shared) <= 0.65])


def detections(model, layout, small, image_id):
    """In COCO's form, for an image twice the size of `small`, which is what the letterbox holds."""
    top, left = (SIDE - small.shape[0]) // 2, (SIDE - small.shape[1]) // 2
    padded = np.pad(small, [(top, top), (left, left), (0, 0)], constant_values=114)
    rows = builders.run(model, {"x": planar(padded[None])})[0][0].astype(np.float64)
    rows = rows.T if layout == "yolov8" else rows
    centres, sizes = rows[:, :2], rows[:, 2:4]
    if layout == "yolox":
        centres, sizes = (centres + CELLS[:, :2]) * CELLS[:, 2:], np.exp(sizes) * CELLS[:, 2:]
    boxes = 2 * np.hstack([centres - sizes / 2 - [left, top], sizes])
    scores = rows[:, 4:] if layout == "yolov8" else rows[:, 4:5] * rows[:, 5:]
    return [
        {"image_id": image_id, "category_id": category, "bbox": boxes[index].tolist(), "score": column[index]}
        for category, column in zip(CATEGORIES, scores.T, strict=True)
        for index in survivors(boxes, column)
    ]


class Scenes:
    """Wide and tall images, whose objects lie near some of the float model's detections."""

    def __init__(self, folder, layout, crowds=True, ids=range(50, 42, -1)):
        random, models = np.random.default_rng(0), save_pair(folder, detector(layout), 0.1)
        (folder / "scenes").mkdir()
        self.found, images, objects = ([], []), [], []
        for index in range(8):
            small = random.integers(0, 256, (40, SIDE, 3) if index % 2 else (SIDE, 48, 3), np.uint8)
            Image.fromarray(small.repeat(2, 0).repeat(2, 1)).save(folder / "scenes" / f"{index}.png")
            height, width = 2 * small.shape[0], 2 * small.shape[1]
            images.append({"id": ids[index], "file_name": f"{index}.png", "height": height, "width": width})
            for model, found in zip(models, self.found, strict=True):
                found += detections(model, layout, small, ids[index])
            mine = sorted(
                (each for each in self.found[0] if each["image_id"] == ids[index]), key=lambda each: -each["score"]
            )
            for each in mine[:12:2] if index else []:
                box = np.array(each["bbox"]) + random.normal(0, 0.04 * min(each["bbox"][2:]), 4)
                crowd = int(crowds and random.random() < 0.15)
                objects.append(each | {"id": len(objects) + 1, "bbox": box.tolist(), "area": 1, "iscrowd": crowd})
        categories = [{"id": each, "name": f"thing {each}"} for each in CATEGORIES]
        self.labels = {"info": {}, "images": images, "annotations": objects, "categories": categories}
        self.path = folder / "coco.json"
        self.path.write_text(json.dumps(self.labels))

    def check(self, result):
        truth = COCO(self.path)
        for key, found in zip(["float", "quantized"], self.found, strict=True):
            evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
            assert 0.1 < evaluation.stats[0] < 0.9
            assert result[key] == pytest.approx(100 * evaluation.stats[0], abs=1e-6)
            assert result["others"]["mAP50"][key] == pytest.approx(100 * evaluation.stats[1], abs=1e-6)
        assert (result["task"], result["metric"], result["samples"]) == ("detect", "mAP", 8)
        assert result["interval"][0] < result["quantized"] - result["float"] < result["interval"][1]


@pytest.mark.parametrize("layout", ["decoded", "yolox", "yolov8"])
def test_map_is_that_of_pycocotools(command, tmp_path, layout):
    Scenes(tmp_path, layout).check(command.json(*ON_SCENES, "--labels", "coco.json"))


def test_yolo_text_files_give_the_same(command, tmp_path):
    scenes = Scenes(tmp_path, "yolov8", crowds=False, ids=range(8))
    (tmp_path / "labels").mkdir()
    for image in scenes.labels["images"][1:]:
        lines = []
        for each in scenes.labels["annotations"]:
            left, top, width, height = np.array(each["bbox"]) / ([image["width"], image["height"]] * 2)
            if each["image_id"] == image["id"]:
                lines.append(
                    f"{CATEGORIES.index(each['category_id'])} {left + width / 2} {top + height / 2} {width} {height}"
                )
        (tmp_path / "labels" / image["file_name"]).with_suffix(".txt").write_bytes(
            "\r\n".join(lines).encode("utf-8-sig")
        )
    scenes.check(command.json(*ON_SCENES, "--labels", "labels"))
    (tmp_path / "labels" / "0.txt").write_text("0 0.5 0.5 0.1 0.1\n1 40 40 10 10\n")
    assert "line 2 of 'labels/0.txt' has a box in pixels" in command.error(*ON_SCENES, "--labels", "labels")


def test_some_of_the_classes_are_matched_by_the_float_models_answers(command, tmp_path):
    scenes = Scenes(tmp_path, "decoded")
    ids = {7: 2, 20: 3}
    kept = [each for each in scenes.labels["annotations"] if each["category_id"] in ids]
    renumbered = [each | {"category_id": ids[each["category_id"]]} for each in kept]
    (tmp_path / "some.json").write_text(
        json.dumps(scenes.labels | {"annotations": renumbered, "categories": [{"id": 2}, {"id": 3}]})
    )
    scenes.path.write_text(json.dumps(scenes.labels | {"annotations": kept}))
    result = command.json(*ON_SCENES, "--labels", "some.json")
    scenes.check(result)
    assert "categories were matched" in result["notes"][-1]


def test_labels_that_cannot_serve_are_refused(command, tmp_path):
    scenes = Scenes(tmp_path, "decoded")
    turned = [image | {"height": image["width"], "width": image["height"]} for image in scenes.labels["images"]]
    for content, message in [
        ("[]", "is not COCO JSON"),
        ("0.png,1", "is not COCO JSON"),
        (json.dumps(scenes.labels | {"images": turned}), "--ignore-exif"),
        (json.dumps(scenes.labels | {"annotations": []}), "has no object"),
        (json.dumps(scenes.labels | {"categories": [{"id": each} for each in range(9)]}), "only 3 classes"),
    ]:
        scenes.path.write_text(content)
        assert message in command.error(*ON_SCENES, "--labels", "coco.json")
