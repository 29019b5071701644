"""Another platform's octile quantizes ResNet-18 as well as this machine's. Both results are judged here.

OCTILE_TEST_OTHER_PYTHON holds the words that start the other platform's Python, one a line.
"""

import os
import shutil
import subprocess
import sys

import checks
import jobs
import numpy as np
import onnx
import pretrained
import pytest
from PIL import Image

MOST_DIFFERENCE_DB = 0.5
# Far below what any job reaches, and far above a broken model.
LEAST_DB = 10
PHOTO_COUNT = 32


@pytest.fixture(scope="module")
def crops():
    return pretrained.photo_crops(2 * PHOTO_COUNT)


@pytest.fixture(scope="module")
def inputs(crops, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    onnx.save(pretrained.resnet18(), folder / "resnet18.onnx")
    arrays = np.stack([feed["image"] for feed in crops[:PHOTO_COUNT]])
    np.save(folder / "crops.npy", arrays)
    (folder / "photos").mkdir()
    names = [f"photos/été {index}.{('jpg', 'png', 'webp', 'tiff')[index % 4]}" for index in range(PHOTO_COUNT)]
    for name, array in zip(names, arrays, strict=True):
        pixels = (array[0].transpose(1, 2, 0) * (0.229, 0.224, 0.225) + (0.485, 0.456, 0.406)) * 255
        Image.fromarray(pixels.round().astype(np.uint8)).resize((256, 256), Image.BICUBIC).save(folder / name)
    (folder / "often.txt").write_text("\n".join(names * 16), "utf-8")
    return folder


def decibels(folder, job, feeds):
    reference = onnx.load(folder / "resnet18.onnx")
    if job != "openvino":
        return checks.worst_db(reference, onnx.load(folder / f"{job}.onnx"), feeds, literal=True)
    sys.modules.setdefault("openvino_telemetry", None)
    import openvino

    compiled = openvino.Core().compile_model(folder / "openvino.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    found = np.concatenate([compiled(feed)[0].ravel() for feed in feeds])
    (expected,) = checks.outputs(reference, feeds)
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - found) ** 2))


@pytest.mark.parametrize("job", jobs.JOBS)
def test_the_result_is_as_good(job, inputs, crops, tmp_path):
    if "OCTILE_TEST_OTHER_PYTHON" not in os.environ:
        pytest.skip("needs another platform's Python: run scripts/test-windows")
    pythons = {"here": [sys.executable], "there": os.environ["OCTILE_TEST_OTHER_PYTHON"].splitlines()}
    found = {}
    for place, python in pythons.items():
        folder = shutil.copytree(inputs, tmp_path / f"{place} ü 测试")
        done = subprocess.run([*python, jobs.__file__, job], cwd=folder, input=b"", capture_output=True, timeout=1800)
        assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
        found[place] = decibels(folder, job, crops[PHOTO_COUNT:])
    print(f"\n{job}: {found['here']:.2f} dB here, {found['there']:.2f} dB there")
    assert found["here"] > LEAST_DB
    assert abs(found["here"] - found["there"]) <= MOST_DIFFERENCE_DB
