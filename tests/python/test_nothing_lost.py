"""No output replaces an input or another output, however the two are spelled."""

import os
import pickle
import shutil
from importlib.util import find_spec

import builders
import onnx
import pytest
from harness import ROOT

import octile
from octile.compat.onnxruntime import quantize_dynamic

QUICK = {"effort": "quick", "quantize_all": True, "no_verify": True}
MODEL = ["net.onnx", "net.bin"]
DATA = ["list.txt", "samples/0000.npz", "samples/0001.npz"]

# For each run: its words, its output options, and the files that it reads.
RUNS = {
    "quantize": (
        "quantize net.onnx --data list.txt --config config.json --target target.json --ranges ranges.cache"
        " --op-library ops.so",
        ["-o", "--html", "--save-plan", "--checkpoint"],
        [*MODEL, *DATA, "config.json", "target.json", "ranges.cache", "ops.so"],
    ),
    "quantize from statistics": (
        "quantize net.onnx --data samples --stats net.stats",
        ["-o", "--html", "--save-plan"],
        ["net.stats", "samples/0001.npz"],
    ),
    "calibrate": (
        "calibrate net.onnx --data list.txt --config config.json --op-library ops.so",
        ["-o", "--checkpoint"],
        [*MODEL, *DATA, "config.json", "ops.so"],
    ),
    "table": (
        "table net.onnx --data samples --config config.json",
        ["-o", "--checkpoint"],
        [*MODEL, "samples/0000.npz", "config.json"],
    ),
    "table from statistics": ("table net.onnx --stats net.stats", ["-o"], [*MODEL, "net.stats"]),
    "merge": ("merge net.stats", ["-o"], ["net.stats"]),
    "apply": (
        "apply net.onnx plan.json --data list.txt --config config.json",
        ["-o"],
        [*MODEL, *DATA, "plan.json", "plan.json.data", "config.json"],
    ),
    "compare": (
        "compare net.onnx int8.onnx --data list.txt --config config.json",
        ["--html"],
        [*MODEL, *DATA, "int8.onnx", "int8.bin", "config.json"],
    ),
}


def save_with_data(model, path, location):
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=64)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    save_with_data(builders.conv_net(layers=2), folder / "net.onnx", "net.bin")
    builders.save_samples(builders.samples(builders.conv_net(), 2), folder / "samples")
    (folder / "list.txt").write_text("samples/0000.npz\nsamples/0001.npz\n")
    (folder / "config.json").write_text('{"threads": 1}')
    (folder / "ops.so").write_text("never loaded, since each run is refused first")
    shutil.copy(ROOT / "src/targets/builtin/onnxruntime.json", folder / "target.json")
    model, data = folder / "net.onnx", folder / "samples"
    octile.calibrate(model, data).save(folder / "net.stats")
    octile.table(model, data).save(folder / "ranges.cache")
    result = octile.quantize(model, data, **QUICK)
    result.save_plan(folder / "plan.json")
    save_with_data(result.to_onnx(), folder / "int8.onnx", "int8.bin")
    return folder


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def folder(originals, tmp_path, monkeypatch):
    """A copy to work in. Afterwards every original must still be there, unchanged."""
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    after = contents(tmp_path)
    assert [name for name, content in contents(originals).items() if after.get(name) != content] == []


def spellings(name):
    """The file as typed, by a roundabout path, through a symbolic link and through a hard link."""
    stem = name.replace("/", "_")
    if not os.path.lexists(f"soft_{stem}"):
        os.symlink(name, f"soft_{stem}")
        os.link(name, f"hard_{stem}")
    return [name, os.path.abspath(f"samples/../{name}"), f"soft_{stem}", f"hard_{stem}"]


@pytest.mark.parametrize("run", RUNS)
def test_no_output_option_replaces_an_input(command, folder, run):
    words, options, inputs = RUNS[run]
    for row, option in enumerate(options):
        for column, name in enumerate(inputs):
            # The spellings take turns, which keeps this quick. The next test tries all of them.
            spelled = spellings(name)[(row + column) % 4]
            output = ["-o", "out.onnx"] if option != "-o" and "-o" in options else []
            message = command.error(*words.split(), *output, option, spelled)
            assert f"{option}: '{spelled}' is an input of this run" in message


@pytest.mark.parametrize("name", [*MODEL, "samples/0001.npz"])
def test_every_spelling_is_the_same_file(command, folder, name):
    for spelled in spellings(name):
        assert "would be lost" in command.error("quantize", "net.onnx", "--data", "samples", "-o", spelled)


@pytest.mark.parametrize(
    ("words", "written"),
    [
        ("quantize net.onnx --data samples -o out.onnx", "out.onnx.data"),
        ("quantize net.onnx --data samples -o out.onnx", "out.onnx.checkpoint"),
        ("quantize net.onnx --data samples", "net.int8.onnx"),
        ("quantize net.onnx --data samples --save-plan out.json", "out.json.data"),
        ("table net.onnx --data samples --format onnxruntime -o out.cache", "out.json"),
        ("table net.onnx --data samples --format onnxruntime -o .", "calibration.flatbuffers"),
        ("draw net.onnx -o out.svg", "out.svg"),
        ("draw net.onnx", "net.svg"),
    ],
)
def test_files_that_the_user_never_named_count_too(command, folder, words, written):
    os.symlink("net.bin", written)
    assert f"{written}' is an input of this run, the model's external data" in command.error(*words.split())


@pytest.mark.skipif(find_spec("openvino") is None, reason="needs OpenVINO")  # importing it would start its telemetry
def test_openvinos_weights_do_not_replace_the_models(command, folder):

    words = ["quantize", "net.onnx", "--data", "samples", "--target", "openvino", "-o", "net.xml"]
    assert "'net.bin' is an input of this run" in command.error(*words)
    with pytest.raises(octile.InputError, match=r"net\.bin' is an input of this run"):
        octile.quantize("net.onnx", "samples", target="openvino", **QUICK).save("net.xml")
    assert not (folder / "net.xml").exists()


@pytest.mark.parametrize(
    "words",
    [
        "-o a --html ./a",
        "-o a --save-plan a.data",
        "-o a --html a.checkpoint",
        "-o a.data --save-plan a",
        "--html a --checkpoint samples/../a",
        "-o a --html dangling",
    ],
)
def test_outputs_do_not_replace_each_other(command, folder, words):
    os.symlink("a", "dangling")
    assert "one would be lost" in command.error("quantize", "net.onnx", "--data", "samples", *words.split())
    assert not (folder / "a").exists()


def test_an_earlier_output_among_the_samples_may_be_replaced(command, folder):
    words = ["quantize", "net.onnx", "--data", "samples", "--effort", "quick", "-o", "samples/out.onnx"]
    (folder / "samples/out.onnx").write_text("earlier")
    command(*words)
    assert onnx.load("samples/out.onnx").graph.node


def refuses(save, names):
    for name in names:
        for spelled in spellings(name):
            with pytest.raises(octile.InputError, match="is an input of this run"):
                save(spelled)


def test_a_result_spares_what_its_run_read(folder):
    files = {"config": "config.json", "target": "target.json", "ranges": "ranges.cache", "stats": "net.stats"}
    result = octile.quantize("net.onnx", "list.txt", **files, **QUICK)
    inputs = ["net.bin", *DATA, *files.values()]
    refuses(result.save, inputs)
    refuses(result.save_plan, ["net.onnx", *inputs])
    refuses(result.save_html, ["net.onnx", *inputs])
    os.chdir("samples")
    with pytest.raises(octile.InputError, match="is an input of this run"):
        result.save("../net.bin")


def test_the_other_python_objects_spare_what_their_runs_read(folder):
    inputs = [*MODEL, *DATA, "config.json"]
    refuses(octile.calibrate("net.onnx", "list.txt", config="config.json").save, inputs)
    refuses(octile.table("net.onnx", "list.txt", config="config.json").save, inputs)
    refuses(octile.compare("net.onnx", "int8.onnx", "list.txt", config="config.json").save_html, [*inputs, "int8.bin"])
    refuses(octile.apply("net.onnx", "plan.json", no_verify=True).save, ["net.bin", "plan.json", "plan.json.data"])
    os.symlink("net.bin", "net.svg")
    with pytest.raises(octile.InputError, match="is an input of this run"):
        octile.draw("net.onnx", "net.svg")


@pytest.mark.parametrize("call", [octile.quantize, octile.calibrate, octile.table])
def test_the_library_refuses_a_checkpoint_that_is_an_input(folder, call):
    refuses(
        lambda name: call("net.onnx", "list.txt", config="config.json", checkpoint=name), [*MODEL, *DATA, "config.json"]
    )


def test_a_table_still_pickles(folder):
    table = octile.table("net.onnx", "samples")
    copy = pickle.loads(pickle.dumps(table))
    assert copy == table
    assert copy.save("copy.cache")[0].read_bytes() == (folder / "ranges.cache").read_bytes()


def test_the_drop_in_module_spares_the_models_external_data(folder):
    os.link("net.bin", "out.onnx.data")
    with pytest.raises(octile.InputError, match="is an input of this run"):
        quantize_dynamic("net.onnx", "out.onnx", use_external_data_format=True)
