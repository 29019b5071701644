"""Data as people really have it, through the command and the package."""

import os

import builders
import checks
import numpy as np
import pytest
from builders import Builder

import octile

Image = pytest.importorskip("PIL.Image")
ImageOps = pytest.importorskip("PIL.ImageOps")
QUICK = ("--effort", "quick", "--quantize-all")


def model_for(channels, height=8, width=8):
    builder = Builder()
    return builder.model(builder.conv(builder.input("x", [1, channels, height, width]), channels, 8))


def input_range(model, folder, **options):
    return checks.quantize(model, folder, preprocess="raw", method="minmax", **options).plan.ranges["x"]


def test_pixels_without_preprocessing_are_refused_at_once():
    pixels = [np.zeros((1, 3, 8, 8), np.uint8)]
    with pytest.raises(octile.InputError, match="--preprocess"):
        checks.quantize(model_for(3), pixels)
    with pytest.raises(octile.InputError, match="no effect"):
        checks.quantize(model_for(3), [pixels[0].astype(np.float32)], mean=127, std=128)
    plan = checks.quantize(model_for(3), pixels, mean=127, std=128, method="minmax").plan
    assert plan.ranges["x"][0] == -127 / 128


def test_the_largest_floats_end_in_a_float_layer():
    with pytest.warns(UserWarning, match="nothing was quantized"):
        result = checks.quantize(model_for(3), [np.full((1, 3, 8, 8), 3e38, np.float32)], method="entropy")
    assert result.report.layers.integer == 0


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("mode", "name", "form"),
    [(mode, "a.png", "PNG") for mode in ("RGB", "L", "LA", "RGBA", "P", "I;16")]
    + [("CMYK", "a.jpg", "JPEG"), ("RGB", "a.JPG", "PNG"), ("RGB", "a.webp", "WEBP"), ("P", "a.bmp", "BMP")],
)
def test_images_get_the_models_channels(tmp_path, channels, mode, name, form):
    colour = Image.new("RGB", (8, 8), (204, 102, 51))
    image = Image.fromarray(np.full((8, 8), 150 * 257, np.uint16)) if mode == "I;16" else colour.convert(mode)
    image.save(tmp_path / name, form)
    decoded = np.asarray(Image.open(tmp_path / name).convert("L" if channels == 1 else "RGB"))

    assert input_range(model_for(channels), tmp_path)[1] == pytest.approx(
        150 if mode == "I;16" else decoded.max(), abs=1
    )


def test_exif_turns_the_image_unless_ignored(tmp_path):
    pixels = np.zeros((16, 32), np.uint8)
    pixels[8:] = 200  # the lower half, which is the left one when upright
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels).save(tmp_path / "a.jpg", exif=exif, quality=100)
    builder = Builder()
    bounds = [builder.constant(each) for each in ([0, 0], [4, 4], [2, 3])]
    model = builder.model(builder.conv(builder.node("Slice", builder.input("x", [1, 1, 16, 16]), *bounds), 1, 8))

    def corner(**options):
        plan = checks.quantize(model, tmp_path, preprocess="raw", method="minmax", target="tensorrt", **options).plan
        return plan.ranges["slice0_out"][1]

    assert np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")))[0, 0] == corner() == 200
    assert corner(ignore_exif=True) == 0


def test_stray_files_are_passed_over_and_bad_ones_named(command, conv_model, tmp_path):
    folder = tmp_path / "photos/cats"
    folder.mkdir(parents=True)
    Image.effect_noise((64, 64), 50).save(folder / "good.jpg")
    (folder / "cut.jpg").write_bytes((folder / "good.jpg").read_bytes()[:900])
    for name in (".DS_Store", "._good.jpg", "notes.txt"):
        (folder / name).write_text("no image")
    words = ["quantize", conv_model, "--data", "photos", "--preprocess", "unit", *QUICK]

    report = command.json(*words)

    assert report["samples"] == 1
    assert [("cut.jpg" in each) for each in report["warnings"] if ".jpg" in each or "DS_" in each] == [True]
    (folder / "good.jpg").unlink()
    assert "could be read" in command.error(*words)


def test_letterboxing_presets_take_a_pad_value(tmp_path):
    Image.new("RGB", (8, 2), (51, 51, 51)).save(tmp_path / "a.png")
    options = {"preprocess": "yolo", "method": "minmax"}
    assert checks.quantize(model_for(3), tmp_path, **options).plan.ranges["x"][1] == pytest.approx(114 / 255)
    assert checks.quantize(model_for(3), tmp_path, pad_value=0, **options).plan.ranges["x"][1] == pytest.approx(0.2)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.astype(np.float64),
        lambda x: x.astype(">f4"),
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=3)[..., ::2],
    ],
)
def test_types_and_strides_do_not_matter(change):
    model = model_for(3)
    arrays = [feed["x"] for feed in builders.samples(model, 4)]
    assert checks.quantize(model, map(change, arrays)).to_bytes() == checks.quantize(model, arrays).to_bytes()


def test_a_generator_may_refill_one_buffer():
    model = model_for(3)
    arrays = [feed["x"] for feed in builders.samples(model, 40)]

    def refill(buffer):
        for array in arrays:
            buffer[:] = array
            yield buffer

    expected = checks.quantize(model, arrays, effort="standard", threads=2).to_bytes()
    assert checks.quantize(model, refill(arrays[0].copy()), effort="standard", threads=2).to_bytes() == expected


def test_non_finite_input_is_refused_by_name(command, conv_model, conv_data):
    np.savez(conv_data / "0007.npz", image=np.full((1, 3, 16, 16), np.nan, np.float32))
    assert "0007.npz" in command.error("quantize", conv_model, "--data", conv_data, *QUICK)


def test_any_locale_and_any_path(command, tmp_path):
    model = builders.conv_net()
    path = builders.save(model, tmp_path / "модель.onnx")
    data = builders.save_samples(builders.samples(model, 2), tmp_path / "样本 é")
    plain = {name: value for name, value in os.environ.items() if name.startswith(("OCTILE", "LD_", "SYSTEMROOT"))}

    command("quantize", path, "--data", data, *QUICK, env=plain | {"LC_ALL": "C", "PATH": ""})

    assert builders.sqnr(model, str(tmp_path / "модель.int8.onnx"), builders.samples(model, 2)) > 25
