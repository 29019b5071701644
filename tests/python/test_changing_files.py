"""A result never depends on a file that has changed, and saving leaves the file system as users expect."""

import os
import shutil
import signal
import stat
import subprocess
import sys

import builders
import onnx
import pytest
from harness import ROOT
from onnx import numpy_helper

import octile

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows does not let a mapped file be cut or replaced")

QUICK = {"effort": "quick", "quantize_all": True, "exclude": octile.OpType("Mul")}


def network(features=128):
    """Its Mul reads a large weight that ONNX Runtime never repacks, and that stays float if the Mul is excluded."""
    builder = builders.Builder()
    x = builder.dense(builder.input("x", [1, features]), features, features)
    return builder.model(builder.node("Mul", x, builder.weight(features, features)))


def exported_again(model):
    """The same sizes, with other weights."""
    other = onnx.ModelProto.FromString(model.SerializeToString())
    for weight in other.graph.initializer:
        weight.CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(weight), weight.name))
    return other


def save(model, path, external):
    """Returns the file that holds the weights."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    onnx.save(copy, path, save_as_external_data=external, location="m.onnx.data")
    return path.with_name("m.onnx.data") if external else path


def overwrite(file, other):
    with open(file, "r+b") as stream:
        stream.write(other.read_bytes())


def overwrite_keeping_times(file, other):
    before = file.stat()
    overwrite(file, other)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "overwritten": overwrite,
    "overwritten with its old time": overwrite_keeping_times,
    "emptied": lambda file, _: os.truncate(file, 0),
    "renamed over": lambda file, other: os.replace(other, file),
    "removed": lambda file, _: file.unlink(),
}


@pytest.fixture(params=[False, True], ids=["one file", "external data"])
def files(request, tmp_path):
    """The model, the file of its weights, and that file from another export."""
    (tmp_path / "other").mkdir()
    other = save(exported_again(network()), tmp_path / "other/m.onnx", request.param)
    return tmp_path / "m.onnx", save(network(), tmp_path / "m.onnx", request.param), other


def interrupted_by(change, feeds):
    for index, feed in enumerate(feeds):
        if index == len(feeds) // 2:
            change()
        yield feed


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("call", ["static", "weights4", "calibrate", "compare"])
def test_a_change_during_the_run_stops_it(files, change, call):
    model, weights, other = files
    feeds = interrupted_by(lambda: CHANGES[change](weights, other), builders.samples(network(), 16))
    with pytest.raises(octile.InputError, match=f"the model changed during the run: .*{weights.name}'"):
        if call == "calibrate":
            octile.calibrate(model, feeds)
        elif call == "compare":
            octile.compare(model, network().SerializeToString(), feeds)
        else:
            octile.quantize(model, feeds, mode=call, **QUICK)


def test_new_permissions_and_links_are_no_change(files):
    model, weights, _ = files
    feeds = builders.samples(network(), 4)

    def tidy():
        weights.chmod(0o600)
        os.link(weights, weights.with_name("backup"))

    expected = octile.quantize(model, iter(feeds), **QUICK).to_bytes()
    assert octile.quantize(model, interrupted_by(tidy, feeds), **QUICK).to_bytes() == expected


@pytest.mark.parametrize("change", CHANGES)
def test_a_finished_result_holds_what_it_needs(files, change, tmp_path):
    model, weights, other = files
    result = octile.quantize(model, builders.samples(network(), 4), **QUICK)
    expected = result.to_bytes()
    CHANGES[change](weights, other)

    result.save(tmp_path / "out.onnx")
    assert result.to_bytes() == (tmp_path / "out.onnx").read_bytes() == expected
    with pytest.warns(UserWarning, match="the float model, which changed after the run"):
        assert "<html" in result.html()


@pytest.mark.parametrize("features", [128, 1100], ids=["copied to memory", "copied to a temporary file"])
def test_the_result_may_be_written_over_the_open_model(tmp_path, features):
    model = builders.save(network(features), tmp_path / "m.onnx")
    result = octile.quantize(model, mode="dynamic", **QUICK)
    with open(model, "wb") as stream:
        stream.write(result.to_bytes())
    assert 25 < builders.sqnr(network(features), model, builders.samples(network(features), 2)) < 80


def test_the_result_may_be_saved_over_the_model(files):
    model, _, _ = files
    result = octile.quantize(model, mode="dynamic", **QUICK)
    for _ in range(2):
        result.save(model)
        assert 25 < builders.sqnr(network(), model, builders.samples(network(), 2)) < 80


def test_a_loaded_plan_holds_what_it_needs(tmp_path):
    model = builders.save(builders.mlp(), tmp_path / "m.onnx")
    result = octile.quantize(model, mode="weights4", no_verify=True)
    result.save_plan(tmp_path / "plan.json")
    plan = octile.load_plan(tmp_path / "plan.json")
    os.truncate(tmp_path / "plan.json.data", 0)
    applied = octile.apply(model, plan, no_verify=True)
    assert applied.to_bytes() == result.to_bytes()

    applied.save_plan(tmp_path / "plan.json")
    assert octile.apply(model, tmp_path / "plan.json", no_verify=True).to_bytes() == result.to_bytes()


def test_a_plan_holds_the_target_that_the_run_read(conv_model, conv_data, tmp_path):
    target = shutil.copy(ROOT / "src/targets/builtin/npu.json", tmp_path / "t.json")
    result = octile.quantize(conv_model, conv_data, target=target, effort="quick")
    target.write_text("edited for the next run")
    result.save_plan(tmp_path / "plan.json")
    assert octile.apply(conv_model, tmp_path / "plan.json", no_verify=True).to_bytes() == result.to_bytes()


def test_other_faults_of_mapped_files_still_end_the_process(conv_model, tmp_path):
    script = f"""
import mmap, os, octile
result = octile.quantize({str(conv_model)!r}, mode="weights8", no_verify=True)
os.truncate({str(conv_model)!r}, 0)
with open("own", "w+b") as file:
    file.truncate(1 << 16)
    view = mmap.mmap(file.fileno(), 0)
    file.truncate(0)
    view[1 << 15]
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == -signal.SIGBUS


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_mode_and_its_link(command, conv_model, tmp_path, mode):
    (tmp_path / "store").mkdir()
    real = tmp_path / "store/v1.onnx"
    real.write_text("old")
    real.chmod(mode)
    (tmp_path / "latest.onnx").symlink_to("store/v1.onnx")
    command("quantize", conv_model, "--mode", "weights8", "--no-verify", "-o", "latest.onnx")

    assert (tmp_path / "latest.onnx").is_symlink()
    assert stat.S_IMODE(real.stat().st_mode) == mode
    assert onnx.load(real).graph.node
    assert os.listdir(real.parent) == ["v1.onnx"]


HOLDER = """
import sys, octile
result = octile.quantize("m.onnx", mode="dynamic", effort="quick", exclude=octile.OpType("Mul"), no_verify=True)
print("holding", flush=True)
sys.stdin.read()
"""


def test_a_later_run_clears_a_killed_ones_folder_but_not_a_live_ones(command, conv_model, tmp_path):
    builders.save(network(1100), tmp_path / "m.onnx")
    temporary = tmp_path / "tmp"
    lookalike = temporary / f"octile-{'0' * 16}-{'0' * 8}-{'0' * 8}"
    lookalike.mkdir(parents=True)
    environment = os.environ | {"TMPDIR": str(temporary)}

    def folders_after_a_run():
        command("quantize", conv_model, "--dry-run", env=environment)
        return set(temporary.iterdir())

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], cwd=tmp_path, env=environment, **pipes) as holder:
        assert holder.stdout.readline() == b"holding\n"
        held = set(temporary.iterdir())
        assert len(held) > 1
        assert folders_after_a_run() == held
        holder.kill()
    assert folders_after_a_run() == {lookalike}
