"""`evaluate` for classifiers, segmenters, image models and language models, against NumPy on the same outputs."""

import json
import shutil

import builders
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image

import octile

CLASSES = 7


def disturbed(model, share):
    """Stands for a quantized form: every float weight is a little off."""
    copy, random = onnx.ModelProto.FromString(model.SerializeToString()), np.random.default_rng(5)
    for tensor in copy.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32:
            noise = random.normal(0, share * values.std(), values.shape).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values + noise, tensor.name))
    return copy


def save_pair(folder, model, share):
    pair = model, disturbed(model, share)
    for each, name in zip(pair, ["float.onnx", "result.onnx"], strict=True):
        builders.save(each, folder / name)
    return pair


def planar(pixels):
    return (pixels.transpose(0, 3, 1, 2) / 255).astype(np.float32)


def save_images(folder, images):
    folder.mkdir()
    for index, pixels in enumerate(images):
        Image.fromarray(pixels).save(folder / f"photo {index:02}.png")


def classifier(batch="batch"):
    builder = builders.Builder()
    x = builder.node("Sub", builder.input("x", [batch, 3, 8, 8]), builder.constant(np.float32(0.5)))
    return builder.model(builder.dense(builder.node("Flatten", x), 192, CLASSES))


class Classified:
    """Photos with a label each, of which the float model gets most right."""

    def __init__(self, folder):
        random = np.random.default_rng(1)
        self.images = random.integers(0, 256, (42, 8, 8, 3), np.uint8)
        self.logits = [
            builders.run(each, {"x": planar(self.images)})[0] for each in save_pair(folder, classifier(), 0.3)
        ]
        self.labels = np.where(random.random(42) < 0.8, self.logits[0].argmax(1), random.integers(0, CLASSES, 42))
        self.names = [f"photo {index:02}.png" for index in range(42)]
        save_images(folder / "photos", self.images)

    def check(self, found, rows=slice(None)):
        right = [(logits.argmax(1) == self.labels)[rows] for logits in self.logits]
        assert (found["task"], found["metric"], found["samples"]) == ("classify", "top-1", len(right[0]))
        assert [found["float"], found["quantized"]] == pytest.approx([100 * each.mean() for each in right])
        assert found["interval"][0] < found["quantized"] - found["float"] < found["interval"][1]


@pytest.fixture
def photos(tmp_path):
    return Classified(tmp_path)


PAIR = ("evaluate", "float.onnx", "result.onnx")
ON_PHOTOS = (*PAIR, "--data", "photos", "--preprocess", "unit")

LISTS = {
    "tabs": ("", "{name}\t{label}\n", "utf-8"),
    "spaces": ("", "{name} {label}\n", "utf-8"),
    "class first": ("", "{label} {name}\n", "utf-8"),
    "spreadsheet": ("Validation set;\r\n;\r\nfile;class\r\n", '"{name}";{label},0\r\n', "utf-8-sig"),
    "unicode text": ("file\tlabel\r\n", "C:\\data\\photos\\{name}\t{label}\r\n", "utf-16"),
    "pandas": (",image,width,target\n", "{index},photos/{name},8,{label}\n", "utf-8"),
    "no endings": ("id,label\n", "photo {index:02},{label}\n", "utf-8"),
    "pasted": ("", "photo\xa0{index:02}.png | {label}\n", "utf-8"),
    "words": ("", "{name},kind {label}\n", "utf-8"),
    "in order": ("label\n", "{label}\n", "utf-8"),
}


@pytest.mark.parametrize("form", LISTS)
def test_top_1_is_numpys_for_any_list(command, photos, tmp_path, form):
    heading, line, encoding = LISTS[form]
    lines = [line.format(index=index, name=photos.names[index], label=photos.labels[index]) for index in range(42)]
    (tmp_path / "labels.txt").write_bytes((heading + "".join(lines)).encode(encoding))
    photos.check(command.json(*ON_PHOTOS, "--labels", "labels.txt"))


def test_class_folders_may_repeat_a_name(command, photos, tmp_path):
    for pixels, label in zip(photos.images, photos.labels, strict=True):
        folder = tmp_path / "sorted" / "abcdefg"[label]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{len(list(folder.iterdir()))}.png")
    photos.check(command.json(*PAIR, "--data", "sorted", "--preprocess", "unit", "--labels", "sorted"))


def test_labels_in_order_follow_the_chosen_samples(command, photos, tmp_path):
    np.save(tmp_path / "x.npy", planar(photos.images))
    np.save(tmp_path / "y.npy", photos.labels)
    photos.check(command.json(*PAIR, "--data", "x.npy", "--labels", "y.npy", "--samples", 14), slice(None, None, 3))
    np.save(tmp_path / "y.npy", photos.labels[1:])
    assert "41 labels, but the data has 42" in command.error(*PAIR, "--data", "x.npy", "--labels", "y.npy")


def test_a_fixed_batch_with_an_unreadable_file_keeps_its_labels(command, photos, tmp_path):
    save_pair(tmp_path, classifier(batch=4), 0.3)
    (tmp_path / "photos" / photos.names[1]).write_bytes(b"not an image")
    np.save(tmp_path / "y.npy", photos.labels)
    photos.check(command.json(*ON_PHOTOS, "--labels", "y.npy"), np.arange(42) != 1)


def test_python_takes_batches_and_several_results(photos, tmp_path):
    np.savetxt(tmp_path / "y.txt", photos.labels)
    batches = ({"x": planar(photos.images[first : first + 10])} for first in range(0, 42, 10))
    models = [tmp_path / "result.onnx", classifier()]
    evaluation = octile.evaluate(tmp_path / "float.onnx", models, batches, labels=tmp_path / "y.txt")
    photos.check(evaluation.to_dict())
    assert evaluation.quantized == evaluation.results[0].quantized < evaluation.results[1].quantized == evaluation.float
    among_five = (np.argsort(-photos.logits[1])[:, :5] == photos.labels[:, None]).any(1)
    assert evaluation.others["top-5"]["quantized"] == pytest.approx(100 * among_five.mean())
    assert "a change of +0.00" in str(evaluation)


def test_labels_show_that_a_wide_vector_holds_classes(tmp_path):
    model = builders.mlp()
    x = np.random.default_rng(0).normal(size=(10, 128)).astype(np.float32)
    np.save(tmp_path / "y.npy", builders.run(model, {"x": x})[0].argmax(1))
    assert octile.evaluate(model, model, x).task == "signal"
    assert octile.evaluate(model, model, x, tmp_path / "y.npy").float == 100


def test_models_of_one_name_are_told_apart_by_their_folders(command, photos, tmp_path):
    for name in ("float", "result"):
        (tmp_path / name).mkdir()
        shutil.copy(tmp_path / f"{name}.onnx", tmp_path / name / "model.onnx")
    shown = command("evaluate", "float/model.onnx", "result/model.onnx", *ON_PHOTOS[3:]).stdout
    assert "float/model.onnx" in shown
    assert "result/model.onnx" in shown


def test_without_labels_float_is_the_truth_and_max_drop_decides(command, photos, tmp_path):
    agreement = 100 * np.mean(photos.logits[0].argmax(1) == photos.logits[1].argmax(1))
    found = command.json(*ON_PHOTOS, "--max-drop", 100 - agreement)
    assert (found["metric"], found["float"], found["quantized"]) == ("top-1 agreement", 100, pytest.approx(agreement))
    missed = json.loads(command(*ON_PHOTOS, "--max-drop", 99.9 - agreement, "--json", code=3).stdout)
    assert missed["quantized"] == found["quantized"]
    assert "--max-drop" in missed["error"]
    assert "top-1 agreement" in command(*ON_PHOTOS, "--max-drop", 0, code=3).stdout
    assert "--min-sqnr" in command.error(*ON_PHOTOS, "--max-drop", 1, "--task", "signal")
    with pytest.raises(octile.LimitError, match="top-1 agreement"):
        octile.evaluate(classifier(), tmp_path / "result.onnx", planar(photos.images), max_drop=0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("photo 00.png,1\nphoto 01.png,7\n", "line 2 of 'labels.csv' gives the class '7'"),
        ("photo 00.png,1\nphoto 01.png,\nphoto 02.png,1\n", "line 2 of 'labels.csv' gives no class"),
        ("photo 00.png,1\nphoto 00.png,2\n", "two different classes"),
        ("photo 00.png,3,2\nphoto 01.png,3,1\n", "could both hold the classes"),
        ("photo 00.png,cat\n", "Give classes as numbers"),
        ("other.png,1\n", "name none of the samples"),
        ("photo 00.png,\nphoto 01.png,\n", "no column of classes"),
        ("file,label\n", "holds no line with a file"),
        ("", "is empty"),
    ],
)
def test_bad_labels_are_named(command, photos, tmp_path, content, message):
    (tmp_path / "labels.csv").write_text(content)
    assert message in command.error(*ON_PHOTOS, "--labels", "labels.csv")


def test_too_little_memory_and_an_unfit_task_are_refused(command, photos):
    assert "holding 2 models at once" in command.error(*ON_PHOTOS, "--max-memory", "10MB", code=3)
    assert "--task detect needs boxes" in command.error(*ON_PHOTOS, "--task", "detect")


def test_missing_and_shifted_labels_are_warned_of(command, photos, tmp_path):
    chosen = zip(photos.names, photos.logits[0].argmax(1), strict=True)
    (tmp_path / "labels.csv").write_text("".join(f"{name},{label + 1}\n" for name, label in chosen if label < 6))
    warnings = " ".join(command.json(*ON_PHOTOS, "--labels", "labels.csv")["warnings"])
    assert "has no label for" in warnings
    assert "one below the label's" in warnings


def test_real_results_run_on_their_own_runtimes(command, photos, tmp_path):
    pytest.importorskip("openvino")
    quantize = ("quantize", "float.onnx", *ON_PHOTOS[3:], "--effort", "quick", "--quantize-all", "-o")
    command(*quantize, "ends.onnx", "--integer-io", "--target", "npu")
    command(*quantize, "ir.xml", "--target", "openvino")
    command(*quantize, "baked.onnx", "--bake-preprocessing", "nhwc")
    results = command.json("evaluate", "float.onnx", "ends.onnx", "ir.xml", *ON_PHOTOS[3:])["results"]
    assert [result["runtime"].split()[0] for result in results] == ["ONNX", "OpenVINO"]
    assert all(20 < result["sqnr_db"] < 60 and result["quantized"] > 85 for result in results)
    assert "baked" in command.error("evaluate", "float.onnx", "baked.onnx", *ON_PHOTOS[3:])


def test_mean_iou_is_numpys_through_a_letterbox(command, tmp_path):
    builder, random = builders.Builder(), np.random.default_rng(2)
    x = builder.node("Sub", builder.input("x", ["batch", 3, 16, 16]), builder.constant(np.float32(0.5)))
    models = save_pair(tmp_path, builder.model(builder.conv(x, 3, 5)), 0.2)
    images = random.integers(0, 256, (6, 8, 16, 3), np.uint8)
    save_images(tmp_path / "photos", images)
    feed = {"x": planar(np.pad(images, [(0, 0), (4, 4), (0, 0), (0, 0)]))}
    found = [builders.run(model, feed)[0].argmax(1)[:, 4:12] for model in models]
    masks = np.where(random.random(found[0].shape) < 0.8, found[0], random.choice([0, 1, 255], found[0].shape))
    (tmp_path / "masks").mkdir()
    for index, mask in enumerate(masks):
        picture = Image.fromarray(mask.astype(np.uint8))
        picture.putpalette(random.integers(0, 256, 768, np.uint8).tobytes())
        picture.save(tmp_path / "masks" / f"photo {index:02}_mask.png")

    def mean_iou(classes):
        a, b = classes[masks != 255], masks[masks != 255]
        return 100 * np.mean(
            [((a == each) & (b == each)).sum() / ((a == each) | (b == each)).sum() for each in range(5)]
        )

    result = command.json(*ON_PHOTOS, "--letterbox", "--labels", "masks")
    assert (result["task"], result["metric"]) == ("segment", "mean IoU")
    assert [result["float"], result["quantized"]] == pytest.approx([mean_iou(classes) for classes in found])


def test_psnr_is_numpys_against_larger_references(command, tmp_path):
    builder, random = builders.Builder(), np.random.default_rng(3)
    blur = builder.constant((np.eye(3)[:, :, None, None] * np.ones((2, 2))).astype(np.float32))
    model = builder.model(builder.node("ConvTranspose", builder.input("x", ["batch", 3, 8, 8]), blur, strides=[2, 2]))
    models = save_pair(tmp_path, model, 0.1)
    sharp = random.integers(0, 256, (5, 16, 16, 3), np.uint8)
    save_images(tmp_path / "sharp", sharp)
    save_images(tmp_path / "photos", sharp[:, ::2, ::2])
    outputs = [builders.run(each, {"x": planar(sharp[:, ::2, ::2])})[0].clip(0, 1) for each in models]
    expected = [np.mean(-10 * np.log10(np.square(each - planar(sharp)).mean((1, 2, 3)))) for each in outputs]
    result = command.json(*ON_PHOTOS, "--labels", "sharp")
    assert (result["task"], result["metric"]) == ("image", "PSNR")
    assert [result["float"], result["quantized"]] == pytest.approx(expected, abs=1e-4)


def test_perplexity_needs_no_labels(tmp_path):
    builder = builders.Builder()
    hidden = builder.node("Gather", builder.weight(200, 16), builder.input("ids", ["batch", 40], np.int64))
    models = save_pair(tmp_path, builder.model(builder.dense(hidden, 16, 200)), 0.2)
    ids = np.random.default_rng(4).integers(0, 200, (6, 40))

    def perplexity(model):
        logits = builders.run(model, {"ids": ids})[0][:, :-1].astype(np.float64)
        chosen = np.take_along_axis(logits, ids[:, 1:, None], 2)[..., 0]
        return np.exp(np.mean(np.log(np.exp(logits).sum(2)) - chosen))

    evaluation = octile.evaluate(*models, ids)
    assert (evaluation.task, evaluation.metric, evaluation.samples) == ("language", "perplexity", 6)
    assert [evaluation.float, evaluation.quantized] == pytest.approx([perplexity(model) for model in models], rel=1e-5)
    assert evaluation.drop == pytest.approx(evaluation.quantized - evaluation.float)
    with pytest.raises(octile.InputError, match="serves only classify"):
        octile.evaluate(*models, ids, labels=tmp_path)
