"""What the installed product must do on Windows in particular. scripts/test-windows runs it under Wine."""

import mmap
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import builders
import numpy as np
import onnx
import pytest
from console import OEM_CODE_PAGE, run_on_console
from harness import Command
from PIL import Image

import octile

pytestmark = [
    pytest.mark.skipif(os.name != "nt", reason="needs Windows"),
    pytest.mark.filterwarnings("ignore::octile.OctileWarning"),
]

QUICK = ["--effort", "quick", "--quantize-all"]
NET = builders.conv_net()
MEGABYTE = 10**6


@pytest.fixture
def command(tmp_path):
    """The console script, in a folder with a model and its samples."""
    builders.save(NET, tmp_path / "net.onnx")
    builders.save_samples(builders.samples(NET, 8), tmp_path / "data")
    return Command(shutil.which(os.environ.get("OCTILE", "octile")), tmp_path)


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / "Temp é 临时"
    folder.mkdir()
    for name in ("TMP", "TEMP"):
        monkeypatch.setenv(name, str(folder))
    return folder


@pytest.fixture
def long_run(tmp_path):
    builders.save(builders.conv_net(layers=8, channels=256, side=24), tmp_path / "slow.onnx")
    np.save(tmp_path / "stack.npy", np.random.default_rng(0).standard_normal((4000, 3, 24, 24), np.float32))
    return ["quantize", "slow.onnx", "--data", "stack.npy", "--samples", "all", "--effort", "quick", "--threads", 1]


def assert_faithful(path, model=NET):
    assert 20 < builders.sqnr(model, onnx.load(path), builders.samples(model, 2)) < 80


def save_with_external_data(model, path):
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    onnx.save(copy, path, save_as_external_data=True, location=f"{path.stem}.weights")


@pytest.mark.parametrize("target", ["onnxruntime", "openvino"])
def test_every_file_may_have_spaces_and_any_letters_in_its_name(command, tmp_path, temporary, target):
    save_with_external_data(NET, tmp_path / "模型 é.onnx")
    (tmp_path / "фото 1").mkdir()
    for index, ending in enumerate(["jpg", "png", "webp", "tiff", "gif", "bmp"]):
        pixels = np.random.default_rng(index).integers(0, 256, (16, 16, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / "фото 1" / f"写真 🙂.{ending}")
    outputs = {
        "-o": "結果 ü.xml" if target == "openvino" else "結果 ü.onnx",
        "--html": "ö.html",
        "--save-plan": "计划.json",
    }
    words = [word for pair in outputs.items() for word in pair]
    report = command.json(
        "quantize", "模型 é.onnx", "--data", "фото 1", "--preprocess", "signed", "--target", target, *QUICK, *words
    )

    assert report["samples"] == 6
    assert all((tmp_path / name).stat().st_size for name in outputs.values())
    command("apply", "模型 é.onnx", "计划.json", "-o", "ñ.onnx")
    assert any(node.op_type == "DequantizeLinear" for node in onnx.load(tmp_path / "ñ.onnx").graph.node)
    assert not list(temporary.glob("octile-*"))
    assert "'没有 é.onnx'" in command.error("quantize", "没有 é.onnx", "--mode", "dynamic")


def test_files_may_lie_on_different_drives(command, tmp_path):
    with tempfile.TemporaryDirectory() as other:
        if Path(other).drive == tmp_path.drive:
            pytest.skip("needs pytest's --basetemp on another drive than the temporary folder")
        (tmp_path / "list.txt").write_text("\r\n".join(map(str, (tmp_path / "data").iterdir())), "utf-8")
        shutil.move(tmp_path / "list.txt", other)
        output = Path(other, "out.onnx")
        report = command.json(
            "quantize", tmp_path / "net.onnx", "--data", Path(other, "list.txt"), *QUICK, "-o", output
        )
        assert report["samples"] == 8
        assert_faithful(output)


SPELLINGS = {
    "forward slashes": lambda path: path.as_posix(),
    "capitals": lambda path: str(path.with_name(path.name.upper())),
    "a drive with no folder": lambda path: path.drive + path.name,
    "a folder with no drive": lambda path: str(path)[len(path.drive) :],
    "the long form": lambda path: f"\\\\?\\{path}",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_of_a_path_names_the_same_file(command, tmp_path, spelling):
    spell = SPELLINGS[spelling]
    words = ["quantize", spell(tmp_path / "net.onnx"), "--data", spell(tmp_path / "data"), *QUICK]
    command(*words, "-o", spell(tmp_path / "out.onnx"))
    assert_faithful(tmp_path / "out.onnx")
    assert "would be lost" in command.error(*words, "-o", "net.onnx")
    assert onnx.load(tmp_path / "net.onnx") == NET


@pytest.mark.parametrize("name", ["out.onnx", "été.onnx"])
def test_two_new_outputs_that_differ_only_in_case_are_refused(command, name):
    words = ["quantize", "net.onnx", "--data", "data", *QUICK]
    assert "one would be lost" in command.error(*words, "-o", name, "--html", name.upper())


def test_an_output_that_another_program_has_mapped_is_kept(command, tmp_path):
    (tmp_path / "out.onnx").write_bytes(b"in use")
    with open(tmp_path / "out.onnx", "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ):
        message = command.error("quantize", "net.onnx", "--data", "data", *QUICK, "-o", "out.onnx")
    assert "out.onnx" in message and "Close any program that has it open" in message
    assert (tmp_path / "out.onnx").read_bytes() == b"in use"
    assert not list(tmp_path.glob("*.partial"))


@pytest.mark.parametrize("features", [128, 1100], ids=["small", "large"])
@pytest.mark.parametrize("save", [builders.save, save_with_external_data])
def test_a_result_may_be_saved_over_the_model_that_it_has_mapped(tmp_path, temporary, save, features):
    model, path = builders.mlp(features=features), tmp_path / "m.onnx"
    save(model, path)
    result = octile.quantize(path, mode="dynamic", effort="quick", exclude="matmul0", quantize_all=True)
    for _ in range(2):
        result.save(path)
        assert_faithful(path, model)
    del result
    assert not [*temporary.glob("octile-*"), *tmp_path.glob("*.partial"), *tmp_path.glob("*.replaced")]


def test_a_model_cannot_be_emptied_while_its_result_lives(command, tmp_path):
    result = octile.quantize(tmp_path / "net.onnx", tmp_path / "data", effort="quick", quantize_all=True)
    content = result.to_bytes()
    with pytest.raises(OSError):
        (tmp_path / "net.onnx").write_bytes(content)
    del result
    assert onnx.load(tmp_path / "net.onnx") == NET
    (tmp_path / "net.onnx").write_bytes(content)
    assert_faithful(tmp_path / "net.onnx")


def test_a_read_only_output_is_kept(command, tmp_path):
    (tmp_path / "out.onnx").write_bytes(b"precious")
    (tmp_path / "out.onnx").chmod(0o444)
    assert "it is read-only" in command.error("quantize", "net.onnx", "--data", "data", *QUICK, "-o", "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == b"precious"


def test_the_console_shows_any_letters_and_keeps_its_code_page(command, tmp_path):
    words = [command.program, "quantize", "net.onnx", "--data", "data", *QUICK, "-o", "résumé-ж.onnx"]
    seen = run_on_console(words, tmp_path)
    assert (seen["code"], seen["code_page"]) == (0, OEM_CODE_PAGE)
    assert "Saved résumé-ж.onnx" in seen["screen"].splitlines()


def test_the_console_shows_one_bar_and_ctrl_c_ends_the_command(command, long_run, tmp_path):
    seen = run_on_console([command.program, *long_run], tmp_path, ctrl_c_once_shown="left")
    (bar,) = (line for line in seen["at_ctrl_c"].splitlines() if "Calibrating" in line)
    assert re.fullmatch(r"Calibrating \[[#.]+\] \d+/4000, .* left", bar)
    assert (seen["code"], seen["code_page"]) == (130, OEM_CODE_PAGE)
    assert "interrupted" in seen["screen"]
    assert seen["seconds"] < 10
    assert not list(tmp_path.glob("slow.int8.onnx")) + list(tmp_path.glob("*.partial"))


def test_ctrl_c_raises_keyboard_interrupt_in_python(long_run, tmp_path):
    script = """
import sys, octile
try:
    octile.quantize("slow.onnx", "stack.npy", samples="all", effort="quick", threads=1)
except KeyboardInterrupt:
    sys.exit(42)
"""
    assert run_on_console([sys.executable, "-c", script], tmp_path, ctrl_c_once_shown="/4000")["code"] == 42


def test_progress_reaches_a_pipe_while_the_run_goes_on(command, long_run):
    program = Path(octile.__file__).parent / "bin/octile.exe"  # killing the console script would leave this running
    runtime = {"OCTILE_ORT_DIR": str(Path(builders.onnxruntime.__file__).parent / "capi")}
    with Command(program, command.folder).start(*long_run, env=os.environ | runtime) as process:
        line = next(line for line in process.stderr if line.startswith("Calibrating: "))
        still_running = process.poll() is None
        process.kill()
    assert still_running and int(re.search(r"(\d+)/4000", line)[1]) < 4000


def test_the_memory_limit_is_kept_or_refused(command, tmp_path):
    builders.save(builders.conv_net(layers=12, channels=32, side=192), tmp_path / "wide.onnx")
    np.save(tmp_path / "stack.npy", np.random.default_rng(0).standard_normal((24, 3, 192, 192), np.float32))
    words = ["quantize", "wide.onnx", "--data", "stack.npy", "--method", "entropy", *QUICK]
    needed = re.search(r"needs about ([\d.]+) MB", command.error(*words, "--max-memory", "1MB", code=3))
    limit = round(1.5 * float(needed[1]))
    assert 10 * MEGABYTE < command.json(*words, "--max-memory", f"{limit}MB")["peak_memory"] <= limit * MEGABYTE
