"""A folder in and a folder out, on tiny models."""

import json
import os

import builders
import folders
import onnx
import pytest

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")

DECODER, ENCODER = "onnx/decoder_model_merged.onnx", "onnx/encoder_model.onnx"


def names_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def chat(tmp_path):
    (tmp_path / "corpus.txt").write_text(folders.words(1500))
    return folders.chat_model(tmp_path / "chat")


@pytest.fixture
def speech(tmp_path):
    folders.recordings(tmp_path / "recordings")
    return folders.speech_model(tmp_path / "speech")


def test_a_chat_model_becomes_a_whole_folder(command, chat):
    (file,) = command.json("quantize", "chat/", "--data", "corpus.txt")["files"]
    assert (file["role"], file["summary"]["mode"]) == ("decoder", "weights8")
    assert file["choice"].startswith("weights8, since")
    assert file["summary"]["task"]["name"] == "language"
    assert names_in(command.folder / "chat-int8") == names_in(chat) - {"model.onnx.data"} | {"octile_files.json"}
    assert sorted(os.listdir(command.folder)) == ["chat", "chat-int8", "corpus.txt"]
    assert "top-token agreement" in command("evaluate", "chat", "chat-int8", "--data", "corpus.txt").stdout
    assert "KL" in command("compare", "chat", "chat-int8", "--data", "corpus.txt", "--samples", 2).stdout
    assert "8 bits in blocks of 64" in command("inspect", "chat-int8").stdout


def test_an_encoder_feeds_its_decoder(speech, tmp_path):
    report = octile.quantize_folder(speech, tmp_path / "recordings", output=tmp_path / "out")
    assert [(each.name, each.role, each.summary["mode"]) for each in report.files] == [
        (DECODER, "decoder", "weights8"),
        (ENCODER, "encoder", "auto"),
    ]
    # Six prompts and two steps, and the layer that reads the encoder's output computes in integer.
    assert (report.files[0].summary["samples"], report.files[0].summary["layers"]["integer"]) == (8, 1)
    (check,) = report.transcripts
    assert (check.samples, check.held_out, check.unit, check.length) == (2, True, "word", 24)
    assert check.speedup > 0
    stale = {"onnx/encoder_model_fp16.onnx", "onnx/encoder_model_fp16.onnx_data", "model.safetensors"}
    assert names_in(tmp_path / "out") == names_in(speech) - stale | {"octile_files.json"}
    assert "model.safetensors" in report.notes[-1]


def test_both_branches_of_a_merged_decoder_are_calibrated(speech, tmp_path):
    report = octile.quantize_folder(
        speech, tmp_path / "recordings", output=tmp_path / "out", mode="static", quantize_all=True
    )
    assert report.files[0].summary["layers"]["floating"] == 0
    assert not [note for note in report.files[0].summary["notes"] if "branch" in note]


def test_a_fault_in_the_cached_branch_shows(speech, tmp_path):
    octile.quantize_folder(speech, output=tmp_path / "out")
    broken = onnx.load(tmp_path / "out" / DECODER)
    (branches,) = (node.attribute for node in broken.graph.node if node.op_type == "If")
    (late,) = (node for each in branches if each.name == "then_branch" for node in each.g.node if node.op_type == "Sin")
    late.op_type = "Cos"
    onnx.save(broken, tmp_path / "out" / DECODER)
    with pytest.warns(octile.OctileWarning, match="POOR RESULT"):
        report = octile.evaluate_folder(speech, [speech, tmp_path / "out"], tmp_path / "recordings")
    same, changed = report.files[0].summary["results"]
    assert (same["drop"], report.transcripts[0].errors) == (0, 0)
    assert changed["quantized"] > 2 * same["quantized"]
    assert report.transcripts[1].errors > 40


def test_without_data_each_file_gets_a_mode_that_needs_none(command, speech):
    files = command.json("quantize", "speech", "-o", "out")["files"]
    assert [each["summary"]["mode"] for each in files] == ["weights8", "dynamic"]
    assert "Dry run" in command("quantize", "speech", "--dry-run").stdout


def test_a_scope_rule_need_match_in_only_one_file(command, speech):
    files = command.json("quantize", "speech", "-o", "out", "--exclude", "matmul0", "--no-verify")["files"]
    assert files[1]["summary"]["layers"]["floating"] == 1
    assert "no model in 'speech' fits --exclude" in command.error("quantize", "speech", "--exclude", "absent")
    command("quantize", "speech", "-o", "out", "--include", "matmul0", "--no-verify")
    assert (command.folder / "out" / DECODER).read_bytes() == (speech / DECODER).read_bytes()


def test_only_what_octile_wrote_is_replaced(command, chat):
    words = ["quantize", "chat", "--effort", "quick", "--no-verify", "-o"]
    command(*words, "out")
    command(*words, "out/", "--mode", "weights4")
    before = (command.folder / "out/model.onnx").read_bytes()
    assert "matches" in command.error(*words, "out", "--exclude", "absent")
    (command.folder / "out/genai_config.json").write_text("{}")
    assert "'genai_config.json', which octile did not write" in command.error(*words, "out")
    assert (command.folder / "out/model.onnx").read_bytes() == before
    (command.folder / "out/octile_files.json").unlink()
    assert "would be lost" in command.error(*words, "out")
    for place in ("chat", "chat/small", "."):
        assert "overlaps" in command.error(*words, place)
    assert sorted(os.listdir(command.folder)) == ["chat", "corpus.txt", "out"]


def test_a_folder_of_links_is_read_as_the_hub_s_cache_has_it(command, tmp_path):
    blobs, snapshot = folders.reranker(tmp_path / "blobs"), tmp_path / "snapshot"
    (snapshot / "onnx").mkdir(parents=True)
    (snapshot / "onnx/model.onnx").symlink_to(blobs / "model.onnx")
    (snapshot / "tokenizer.json").symlink_to(blobs / "tokenizer.json")
    (tmp_path / "texts.txt").write_text("\n".join(folders.words(9, seed) for seed in range(8)))
    command("quantize", "snapshot", "--data", "texts.txt", "-o", "out", "--html", "report.html")
    assert not any(path.is_symlink() for path in (tmp_path / "out").rglob("*"))
    assert (tmp_path / "report.html").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["quantize", "recordings"], "holds no .onnx file"),
        (["quantize", "speech", "-o", "out.onnx"], "the result of a folder is a folder"),
        (["quantize", "speech", "--html", "report.html"], "--html is for one model"),
        (["quantize", "speech", "--target", "k210"], "no folder's loader"),
        (["quantize", "speech", "--data", "recordings", "--input", "w=1"], "no model in 'speech' has that input"),
        (["evaluate", "speech", "recordings", "--data", "recordings"], "has no 'onnx/decoder_model_merged.onnx'"),
        (["calibrate", "speech", "--data", "recordings", "-o", "stats"], "is a folder"),
    ],
)
def test_refusals(command, speech, words, message):
    assert message in command.error(*words)


@pytest.mark.parametrize("mode", ["weights4", "dynamic"])
def test_with_no_data_a_decoder_writes_the_same_text_each_time(chat, mode):
    first, second = (octile.quantize(chat / "model.onnx", mode=mode, threads=1) for _ in range(2))
    assert any("passages of its own" in note for note in first.report.notes)
    assert "rounding" in [each.name for each in first.report.refinements]
    assert first.to_bytes() == second.to_bytes()


def test_nothing_is_fitted_to_random_tokens(tmp_path):
    for model in (folders.decoders.tied_model(1), folders.reranker(tmp_path) / "model.onnx"):
        report = octile.quantize(model, mode="dynamic").report
        assert (report.refinements, report.verification.synthetic) == ([], True)


def test_an_open_size_of_a_head_is_found_without_a_config(chat):
    (chat / "genai_config.json").unlink()
    assert octile.quantize(chat / "model.onnx", mode="weights8").report.verification.timing.decoding.speedup > 0


def test_a_check_that_does_not_fit_goes_in_parts(command, tmp_path):
    builders.save(builders.mlp(layers=48, features=1024), tmp_path / "deep.onnx")
    words = ["quantize", "deep.onnx", "--mode", "weights8"]
    whole, parts = command.json(*words), command.json(*words, "--max-memory", "280MB")
    assert ["a part at a time" in " ".join(each["notes"]) for each in (whole, parts)] == [False, True]
    # The runtime rounds each layer's input, so a change in the last bit moves one sample's figure by half a decibel.
    assert parts["sqnr_db"] == pytest.approx(whole["sqnr_db"], abs=1.5)
    assert parts["peak_memory"] < 280e6
    assert parts["speedup"] > 0


def test_the_scales_of_a_cache_cover_it(command, chat):
    command("kv-scales", "chat", "--data", "corpus.txt", "--samples", 3)
    scales = json.loads((command.folder / "kv_scales.json").read_text())
    assert scales["layer_ids"] == [0, 1]
    samples = octile.text_samples(chat / "model.onnx", command.folder / "corpus.txt", chat, length=64, count=1)
    _, keys, values, *_ = builders.run(chat / "model.onnx", samples[0])
    for cache, kind in ((keys, "k_scales"), (values, "v_scales")):
        codes = abs(cache).max((0, 2)).ravel() / scales["scales"][kind][0]
        assert codes.min() > 40 and codes.max() == pytest.approx(127)
    octile.write_kv_scales(chat, command.folder / "corpus.txt", command.folder / "one.json", per_tensor=True, samples=3)
    assert json.loads((command.folder / "one.json").read_text())["scales"]["k_scales"][0] == [
        max(scales["scales"]["k_scales"][0])
    ]
