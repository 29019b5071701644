"""Every ordinary form of data and of text file gives what a clean one gives."""

import json
import os
import subprocess
import sys

import builders
import checks
import numpy as np
import onnx
import pytest
from builders import Builder

import octile

Image = pytest.importorskip("PIL.Image")
QUICK = ("--effort", "quick", "--quantize-all", "--no-verify")
MODEL = builders.conv_net()
IMAGES = [feed["image"] for feed in builders.samples(MODEL, 4)]


def ranges(data, model=MODEL, **options):
    return checks.quantize(model, data, method="minmax", no_verify=True, **options).plan.ranges


def pixels_fed(path, height, width, **options):
    """What the model is given for an image, as HWC: a statistics file ends with the sample and a hash of 8 bytes."""
    builder = Builder()
    model = builder.model(builder.node("Relu", builder.input("x", [1, 3, height, width])))
    options = {"preprocess": "raw", **options, "scale": 1, "mean": 0, "std": 1}
    stored = path.with_suffix(".stats")
    octile.calibrate(model, path, **options).save(stored)
    values = np.frombuffer(stored.read_bytes()[-8 - 12 * height * width : -8], np.float32)
    return values.reshape(3, height, width).transpose(1, 2, 0)


def noise(height, width):
    return Image.fromarray(np.random.default_rng(1).integers(1, 256, (height, width, 3), np.uint8))


@pytest.mark.parametrize(
    ("name", "mode", "settings"),
    [("a.tif", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1", "CMYK")]
    + [("a.tiff", "RGB", {"compression": each, "strip_size": 500}) for each in ("tiff_lzw", "packbits", "jpeg")]
    + [("a.gif", "P", {"interlace": each}) for each in (True, False)]
    + [("a.gif", "L", {"transparency": 3}), ("a.ppm", "RGB", {}), ("a.pgm", "L", {}), ("a.pbm", "1", {})],
)
def test_images_decode_as_in_pillow(tmp_path, name, mode, settings):
    image = noise(21, 19).convert(mode)
    if mode in ("RGBA", "LA"):
        image.putalpha(100)
    image.save(tmp_path / name, **settings)
    with Image.open(tmp_path / name) as saved:
        assert np.array_equal(pixels_fed(tmp_path / name, 21, 19), saved.convert("RGB"))


@pytest.mark.parametrize(
    "content", [b"P3 # note\n2 1\n15\n1 2 3\n13 14 15\n", b"P6 2 1 1000\n\1\2\3\4\0\6\1\0\2\0\3\0"]
)
def test_text_and_deep_ppm_decode_as_in_pillow(tmp_path, content):
    (tmp_path / "a.ppm").write_bytes(content)
    with Image.open(tmp_path / "a.ppm") as saved:
        assert np.array_equal(pixels_fed(tmp_path / "a.ppm", 1, 2), saved.convert("RGB"))


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
def test_orientation_turns_other_formats_too(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    noise(5, 7).save(tmp_path / name, exif=exif)
    assert np.array_equal(pixels_fed(tmp_path / name, 7, 5), np.rot90(noise(5, 7), -1))


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.png"])
def test_several_frames_are_refused(tmp_path, name):
    noise(8, 8).save(tmp_path / name, save_all=True, append_images=[noise(8, 8).rotate(90)])
    with pytest.raises(octile.InputError, match="several frames or pages"):
        pixels_fed(tmp_path / name, 8, 8)


@pytest.mark.parametrize("size", [(11, 13), (100, 75)])
@pytest.mark.parametrize("name", ["bilinear", "bicubic"])
def test_filters_match_pillow(tmp_path, name, size):
    noise(*size).save(tmp_path / "a.png")
    expected = noise(*size).resize((20, 24), Image.Resampling[name.upper()])
    assert np.abs(pixels_fed(tmp_path / "a.png", 24, 20, resize_filter=name) - expected).max() <= 1


def test_nearest_takes_the_pixel_that_opencv_takes(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3
    noise(50, 9).rotate(180).save(tmp_path / "a.png", exif=exif)
    expected = np.asarray(noise(50, 9))[np.arange(8) * 50 // 8][:, np.arange(16) * 9 // 16]
    assert np.array_equal(pixels_fed(tmp_path / "a.png", 8, 16, resize_filter="nearest"), expected)


def test_the_clip_preset_is_clips(tmp_path):
    noise(150, 200).save(tmp_path / "a.jpg")
    with Image.open(tmp_path / "a.jpg") as saved:
        expected = saved.resize((21, 16), Image.Resampling.BICUBIC).crop((2, 0, 18, 16))
    assert np.abs(pixels_fed(tmp_path / "a.jpg", 16, 16, preprocess="clip") - expected).max() <= 1


def test_the_yolo_preset_does_not_smooth(tmp_path):
    noise(48, 96).save(tmp_path / "a.jpg")
    with Image.open(tmp_path / "a.jpg") as saved:
        # At a sixth, OpenCV's INTER_LINEAR is the mean of the four pixels in the middle of each block.
        inner = np.asarray(saved).reshape(8, 6, 16, 6, 3)[:, 2:4, :, 2:4].mean(axis=(1, 3))
    expected = np.pad(inner, ((4, 4), (0, 0), (0, 0)), constant_values=114)
    assert np.abs(pixels_fed(tmp_path / "a.jpg", 16, 16, preprocess="yolo") - expected).max() <= 0.5


def test_onnx_test_data_sets(tmp_path):
    model = builders.weighted_conv_net()
    names = [each.name for each in model.graph.input]
    feeds = [{"image": image, "w": np.array(i + 1, np.float32)} for i, image in enumerate(IMAGES)]
    for i, feed in enumerate(feeds):
        folder = tmp_path / f"test_data_set_{i}"
        folder.mkdir()
        onnx.save_tensor(onnx.numpy_helper.from_array(IMAGES[0]), folder / "output_0.pb")
        for number, name in enumerate(names):
            onnx.save_tensor(onnx.numpy_helper.from_array(feed[name], name * (i % 2)), folder / f"input_{number}.pb")

    assert ranges(tmp_path, model) == ranges(feeds, model)
    assert ranges(tmp_path / "test_data_set_1", model) == ranges(feeds[1:2], model)
    assert ranges(tmp_path / f"test_data_set_2/input_{names.index('image')}.pb") == ranges(IMAGES[2:3])
    (tmp_path / "test_data_set_0/input_0.pb").write_bytes(b"\xff" * 9)
    with pytest.warns(UserWarning, match="input_0.pb.*not an ONNX tensor"):
        assert ranges(tmp_path, model) == ranges(feeds[1:], model)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_with_labels_of_any_kind(tmp_path, save):
    names = np.array(list("abcd"))
    save(tmp_path / "a.npz", pictures=np.concatenate(IMAGES), y=np.arange(4), names=names, more=names.astype(object))
    assert ranges(tmp_path / "a.npz") == ranges(IMAGES)


@pytest.fixture
def files(tmp_path):
    (tmp_path / "données").mkdir()
    for i, image in enumerate(IMAGES):
        np.save(tmp_path / f"données/{i}.npy", image)
    return [tmp_path / f"données/{i}.npy" for i in range(len(IMAGES))]


def test_a_python_list_of_paths(files):
    for data in (files, tuple(map(str, files)), [(file, 7) for file in files], set(files)):
        assert ranges(data) == ranges(IMAGES)
    with pytest.raises(octile.InputError, match=r"sample 1.*gone\.npy"):
        ranges([files[0], "gone.npy"])


def test_a_list_from_json_dump_relative_to_the_working_folder(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/a.json").write_text(json.dumps([os.path.relpath(file) for file in files]))
    assert ranges("lists/a.json") == ranges(IMAGES)


def test_a_tilde_is_the_home_folder(command, conv_model, files, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/a.json").write_text(json.dumps({"data": "~/données", "output": "~/out.onnx"}))
    assert command.json("quantize", conv_model, "--config", "sub/a.json", *QUICK)["samples"] == len(files)
    assert (tmp_path / "out.onnx").exists()
    assert ranges("~/données") == ranges(IMAGES)


@pytest.mark.parametrize(
    "mean", ["[0.1, 0.2, 0.3]", "(0.1,0.2,0.3,)", "0.1 0.2  0.3", "[0.1 0.2 0.3]", "1 / 10, .2, .3"]
)
def test_a_mean_as_people_paste_it(mean):
    pixels = [np.asarray(noise(16, 16))]
    assert ranges(pixels, preprocess="unit", mean=mean) == ranges(pixels, preprocess="unit", mean=[0.1, 0.2, 0.3])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_text_files_as_windows_saves_them(command, conv_model, files, tmp_path, encoding):
    def made_by(*words):
        command(*words, "--no-verify", "-o", "out.onnx")
        return onnx.load(tmp_path / "out.onnx").graph

    def all_results():
        return [
            made_by("quantize", conv_model, "--config", "config.json", "--target", "chip.json"),
            made_by("apply", conv_model, "plan.json"),
        ]

    texts = {
        "list.txt": "".join(f"données/{file.name}\n" for file in files),
        "config.json": '{\n"data": "list.txt", // café\n"effort": "quick", "quantize_all": true\n}\n',
        "chip.json": '{\n"name": "é", "based_on": "onnxruntime", "power_of_two": true\n}\n',
    }
    for name, content in texts.items():
        (tmp_path / name).write_text(content, "utf-8")
    made_by("quantize", conv_model, "--config", "config.json", "--save-plan", "plan.json")
    texts["plan.json"] = (tmp_path / "plan.json").read_text("utf-8")
    clean = all_results()

    for name, content in texts.items():
        (tmp_path / name).write_text("\ufeff" + content, encoding, newline="\r\n")
    assert all_results() == clean
    (tmp_path / "config.json").write_text('{"data": "données"}', "cp1252")
    assert "Save the file as UTF-8" in command.error("quantize", conv_model, "--config", "config.json")


@pytest.mark.parametrize("words", [("quantize", "--mode", "weights8"), ("quantize", *QUICK), ("calibrate", "-o", "s")])
def test_bad_data_is_named_in_every_mode(command, conv_model, tmp_path, words):
    np.save(tmp_path / "zeros.npy", np.zeros((4, 3, 16, 16), np.float32))
    assert "'image' is constant" in command(words[0], conv_model, "--data", "zeros.npy", *words[1:]).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_large_photos_are_decoded_row_by_row(tmp_path, conv_model):
    Image.new("RGB", (8000, 6000), (9, 99, 199)).save(tmp_path / "a.png", compress_level=0)
    script = (
        "import sys, octile; octile.calibrate(sys.argv[1], sys.argv[2:], preprocess='yolo', threads=4);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    words = [sys.executable, "-c", script, conv_model, *[tmp_path / "a.png"] * 4]
    peak = 1024 * int(subprocess.run(words, capture_output=True, check=True).stdout)
    assert peak < 8000 * 6000 * 3


def test_an_image_that_cannot_be_decoded_within_the_limit(command, conv_model, tmp_path):
    image = Image.new("L", (9000, 9000))
    image.save(tmp_path / "whole.jpg", progressive=True)
    image.save(tmp_path / "rows.jpg")
    words = ("quantize", conv_model, "--preprocess", "yolo", "--max-memory", "300MB", *QUICK, "--data")
    command(*words, "rows.jpg")
    message = command.error(*words, "whole.jpg", code=3)
    assert "whole.jpg" in message
    assert "--max-memory" in message
