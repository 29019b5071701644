"""The command's own work: arguments, files, printing and exit codes."""

import json
import os

import builders
import pytest

import octile

QUICK = ("--effort", "quick", "--quantize-all")


def files_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_quantizes_and_summarises(command, conv_model, conv_data, tmp_path):
    summary = command("quantize", conv_model, "--data", conv_data, "--samples", 8, *QUICK).stdout

    assert files_in(tmp_path) == ["net.int8.onnx", "net.onnx", "samples"]
    assert 20 < builders.sqnr(conv_model, tmp_path / "net.int8.onnx", builders.samples(builders.conv_net(), 2, 9)) < 60
    assert "x smaller" in summary.splitlines()[0]
    assert "3 integer, 0 float" in summary
    assert "8 of 12\n" in summary
    assert summary.endswith("Saved net.int8.onnx\n")


def test_json_describes_the_saved_file(command, conv_model, conv_data, tmp_path):
    name = 'é "模型".onnx' if os.name == "posix" else "é 模型.onnx"
    report = command.json("quantize", conv_model, "--data", conv_data, "-o", name, "--quiet", *QUICK)

    assert report["output"] == name
    assert report["bytes"] == (tmp_path / name).stat().st_size
    check = report["verification"]
    assert report["speedup"] == pytest.approx(check["float_ms"] / check["quantized_ms"])
    assert report["sqnr_db"] == check["sqnr_db"] > 20


def test_quiet_prints_no_summary(command, conv_model, conv_data):
    assert command("quantize", conv_model, "--data", conv_data, "--quiet", *QUICK).stdout == ""


def test_the_default_name_follows_the_mode(command, tmp_path):
    model = builders.save(builders.mlp(), tmp_path / "my.mlp.onnx")
    assert command.json("quantize", model, "--mode", "weights4")["output"] == "my.mlp.int4.onnx"


def test_dry_run_keeps_names_intact_and_writes_nothing(command, tmp_path):
    names = ["[a,b]", "-c:0", "d,e=f"]
    model = builders.save(builders.conv_net(names=names), tmp_path / "[n,et].onnx")
    flags = ["--exclude", names[0], "--exclude", names[1], "--override", f"{names[2]},precision=float"]
    preview = command.json("quantize", model.name, "--dry-run", *flags)

    assert [rule["nodes"] for rule in preview["rules"]][:2] == [[names[0]], [names[1]]]
    assert preview["layers"] == {"integer": 0, "weights_only": 0, "floating": 3}
    assert files_in(tmp_path) == [model.name]


def test_names_cannot_control_the_terminal(command, tmp_path):
    name = "a\x1b[2J\r\x9b\x7fb"
    model = builders.save(builders.conv_net(names=[name, "c", "d"]), tmp_path / "net.onnx")
    shown = command("quantize", model, "--dry-run").stdout
    refused = command("quantize", model, "--dry-run", "--exclude", name + "x", "--json", code=2)

    assert r"a\u001b[2J\u000d\u009b\u007fb" in shown
    assert all(line.isprintable() for line in (shown + refused.stdout + refused.stderr).split("\n"))
    assert name + "x" in json.loads(refused.stdout)["error"]
    assert command.json("quantize", model, "--dry-run")["nodes"][0]["name"] == name


def test_flags_win_over_the_config_file(command, conv_model, conv_data, tmp_path):
    (tmp_path / "settings").mkdir()
    (tmp_path / "settings/net.json").write_text(
        '// comment\n{"data": "../samples", "output": "out.onnx", "effort": "quick", "samples": 4,'
        ' "quantize_all": true, "no_verify": true, "exclude": ["conv0", "conv1"]}',
        encoding="utf-8-sig",
    )
    flags = ["--samples", 6, "--exclude", "conv2", "--no-verify=false"]
    report = command.json("quantize", conv_model, "--config", "settings/net.json", *flags)

    assert (report["effort"], report["samples"], report["layers"]["floating"]) == ("quick", 6, 1)
    assert report["verification"] is not None
    assert (tmp_path / "settings/out.onnx").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("quantise net.onnx", "did you mean 'quantize'?"),
        ("net.onnx", "octile quantize net.onnx"),
        ("quantize", "MODEL is missing"),
        ("quantize absent.onnx --mode dynamic", "absent.onnx"),
        ("quantize net.onnx --max_memory 1GB", "did you mean --max-memory?"),
        ("quantize net.onnx --exlude=conv0", "did you mean --exclude?"),
        ("quantize net.onnx --exclude conv0 conv1", "did not expect 'conv1'"),
        ("quantize net.onnx --data", "--data needs a value"),
        ("quantize net.onnx -o --dry-run", "--output needs a value"),
        ("quantize net.onnx --dry-run=maybe", "takes no value"),
        ("quantize net.onnx --samples 1 --samples 2", "--samples is given twice"),
        ("quantize net.onnx --shard 0/2", "--shard has no effect on 'quantize'"),
        ("quantize net.onnx --max-memory lots", "--max-memory: expected a size"),
        ("quantize net.onnx --config absent.json", "'absent.json'"),
        ("quantize net.onnx --data samples --percentile 99", "--method percentile"),
        ("quantize net.onnx --mode dynamic --samples 3", "without --data"),
        ("quantize net.onnx --data samples -o absent/out.onnx", "absent"),
        ("quantize net.onnx --data samples -o out.onnx --checkpoint ./out.onnx", "names the output file"),
    ],
)
def test_bad_usage_is_explained(command, conv_model, conv_data, tmp_path, words, message):
    assert message in command.error(*words.split())
    assert files_in(tmp_path) == ["net.onnx", "samples"]


def test_errors_come_as_json_too(command, conv_model, conv_data):
    error = command.json("quantize", conv_model, "--data", conv_data, "--min-sqnr", 99, *QUICK, code=3)
    assert (error["kind"], error["exit_code"]) == ("limit", 3)
    assert "--nope" in command.json("quantize", conv_model, "--nope", code=2)["error"]


def test_a_full_disk_leaves_the_old_file(command, conv_model, conv_data, tmp_path):
    resource = pytest.importorskip("resource")
    (tmp_path / "out.onnx").write_text("old")

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    words = ["quantize", conv_model, "--data", conv_data, "-o", "out.onnx", *QUICK]
    assert "out.onnx" in command.error(*words, code=3, preexec_fn=fill_disk)
    assert (tmp_path / "out.onnx").read_text() == "old"
    assert files_in(tmp_path) == ["net.onnx", "out.onnx", "samples"]


def test_removes_only_its_own_checkpoint(command, conv_model, conv_data, tmp_path):
    for name in ("out.onnx.checkpoint", "notes.txt"):
        (tmp_path / name).write_text("stale")
    words = ["quantize", conv_model, "--data", conv_data, "-o", "out.onnx", *QUICK]
    command(*words)
    command(*words, "--checkpoint", "notes.txt")
    assert files_in(tmp_path) == ["net.onnx", "notes.txt", "out.onnx", "samples"]


def test_version_and_help(command):
    assert command("--version").stdout == f"octile {octile.__version__}\n"
    assert "quantize" in command("--help").stdout
    assert "Usage" in command(code=2).stderr
    page = command("quantize", "-h").stdout
    assert page == command("help", "quantize").stdout
    assert max(map(len, page.splitlines())) <= 100
    assert "Scopes:" in page
    assert "--shard" not in page


@pytest.mark.parametrize(
    "words", ["-qo out.onnx net.onnx", "-q -oout.onnx -- net.onnx", "net.onnx -q --output=out.onnx"]
)
def test_flags_take_their_usual_forms(command, conv_model, tmp_path, words):
    assert command("quantize", "--mode=weights8", "--no-verify", *words.split()).stdout == ""
    assert files_in(tmp_path) == ["net.onnx", "out.onnx"]


def test_a_tilde_that_the_shell_left_is_the_home_folder(command, conv_model, conv_data, tmp_path):
    home = os.environ | {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)}
    command("quantize", "~/net.onnx", "--data=~/samples", "--output=~/out.onnx", *QUICK, env=home, cwd=conv_data)
    assert files_in(tmp_path) == ["net.onnx", "out.onnx", "samples"]
