"""Pretrained models, exported by Optimum and onnxruntime-genai, and loaded again by the same tools."""

import io
import json
import os
import subprocess
from pathlib import Path

import builders
import numpy as np
import pretrained
import pytest
import soundfile
import soxr
from harness import ROOT
from huggingface_hub import snapshot_download

import octile

EXPORTERS = os.environ.get("OCTILE_TEST_EXPORTERS")
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SENTENCES = [
    "Good morning, how are you today?",
    "Please open the window.",
    "The weather is very nice this year.",
    "Thank you very much for your help.",
]

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")
needs_exporters = pytest.mark.skipif(
    not EXPORTERS, reason="OCTILE_TEST_EXPORTERS is not set; see scripts/setup-exporters"
)


def exporters_python(*words, **variables):
    # ONNX Runtime would otherwise load the system's C++ library, which is too old for this PyTorch.
    environment = os.environ | {"LD_PRELOAD": f"{EXPORTERS}/lib/libstdc++.so.6"} | variables
    done = subprocess.run(
        [f"{EXPORTERS}/bin/python", *map(str, words)], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def optimum(name, task, folder):
    exporters_python("-m", "optimum.exporters.onnx", "--dtype", "fp32", "-m", name, "--task", task, folder)
    return folder


def genai(folder, *options):
    source = snapshot_download(SMOL, allow_patterns=["*.json", "*.txt", "model.safetensors"], ignore_patterns=["*/*"])
    words = ["-i", source, "-p", "fp32", "-e", "cpu", "-o", folder, "-c", folder.parent / "cache"]
    words += ["--extra_options", "hf_token=false", *options]
    exporters_python("-m", "onnxruntime_genai.models.builder", *words, PYTHONPATH=f"{EXPORTERS}/builder")
    return folder


def loaded(kind, *words):
    return json.loads(exporters_python(Path(__file__).with_name("folder_loaders.py"), kind, *words).splitlines()[-1])


@needs_exporters
def test_a_chat_model_from_genai(command, tmp_path):
    genai(tmp_path / "smol")
    report = command.json("quantize", "smol", "--data", ROOT / "LICENSE", "--mode", "weights4")["files"][0]["summary"]
    assert report["bytes"] < 95e6
    assert report["verification"]["outputs"][0]["kl_divergence"] < 0.1
    assert "Paris" in loaded("genai", tmp_path / "smol-int4")

    command("kv-scales", "smol", "--data", ROOT / "LICENSE")
    genai(
        tmp_path / "cached", "kv_cache_quant_scheme=int8_per_channel", f"kv_cache_scale_file={tmp_path}/kv_scales.json"
    )
    assert "Paris" in loaded("genai", tmp_path / "cached")


@needs_exporters
def test_a_decoder_from_optimum(command, tmp_path):
    optimum("distilbert/distilgpt2", "text-generation-with-past", tmp_path / "gpt")
    command("quantize", "gpt", "--data", ROOT / "LICENSE", "--samples", 4, "--tokenizer", "gpt")
    assert "Thursday" in loaded("causal", tmp_path / "gpt-int8")
    # Guessed from its open shapes, one run would take 97 GB.
    command("quantize", "gpt", "--data", ROOT / "LICENSE", "--samples", 2, "--mode", "static", "--effort", "quick")
    # Its vocabulary is of nearly the same size.
    assert "perplexity on the text" in command.error("quantize", "gpt", "--data", ROOT / "LICENSE", "--tokenizer", SMOL)


@needs_exporters
def test_a_reranker_from_optimum(command, tmp_path):
    optimum("cross-encoder/ms-marco-MiniLM-L6-v2", "text-classification", tmp_path / "reranker")
    lines = [line.split() for line in (ROOT / "LICENSE").read_text().splitlines() if len(line) > 60]
    pairs = [[" ".join(words[2:5]), " ".join(lines[index - index % 2])] for index, words in enumerate(lines)]
    (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    command("quantize", "reranker", "--data", "pairs.jsonl")
    assert loaded("reranker", tmp_path / "reranker-int8") == pytest.approx(
        loaded("reranker", tmp_path / "reranker"), abs=0.5
    )


@needs_exporters
def test_text_to_text_from_optimum(command, tmp_path):
    optimum("google-t5/t5-small", "text2text-generation-with-past", tmp_path / "t5")
    for name in ("decoder_model.onnx", "decoder_with_past_model.onnx"):
        (tmp_path / "t5" / name).unlink()
    run = command("quantize", "t5", "--data", ROOT / "LICENSE", "--mode", "weights4", "--effort", "quick")
    assert "part ways" in run.stdout and "words differ" not in run.stdout
    assert "Haus" in loaded("translate", tmp_path / "t5-int4")


@needs_exporters
def test_whisper_from_optimum(command, tmp_path):
    whisper = optimum("openai/whisper-tiny", "automatic-speech-recognition-with-past", tmp_path / "whisper")
    (tmp_path / "recordings").mkdir()
    files = [tmp_path / f"recordings/{index}.wav" for index in range(len(SENTENCES))]
    for file, sentence in zip(files, SENTENCES, strict=True):
        spoken = subprocess.check_output(["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", sentence])
        soundfile.write(file, soxr.resample(*soundfile.read(io.BytesIO(spoken)), 16000), 16000)
    report = command.json("quantize", "whisper", "--data", "recordings")
    sizes = {each["name"]: each["summary"]["bytes"] for each in report["files"]}
    assert sizes["encoder_model.onnx"] + sizes["decoder_model_merged.onnx"] < 45e6
    assert report["transcripts"][0]["length"] == 7
    heard = loaded("whisper", tmp_path / "whisper-int8", *files)
    assert "good morning" in heard[0].lower() and "thank you very much" in heard[3].lower()

    # The features are those of transformers' own extractor.
    builder = builders.Builder()
    gap = builder.node(
        "Sub",
        builder.input("input_features", [1, 80, 3000]),
        builder.constant(np.float32(loaded("features", whisper, files[0]))),
    )
    probe = builders.save(builder.model(builder.node("Abs", gap)), whisper / "probe.onnx")
    assert octile.calibrate(probe, files[0]).ranges(method="minmax")[gap] == pytest.approx((0, 0), abs=1e-3)


def test_the_hub_s_onnx_layout(command):
    patterns = ["*.json", "vocab.txt", "onnx/model.onnx", "onnx/model_quantized.onnx"]
    snapshot = snapshot_download(pretrained.MINILM, allow_patterns=patterns)
    (file,) = command.json("quantize", snapshot, "--data", ROOT / "LICENSE", "-o", "out")["files"]
    assert (file["name"], file["summary"]["task"]["name"]) == ("onnx/model.onnx", "embed")
    assert file["summary"]["task"]["value"] > 0.99
    assert os.listdir(command.folder / "out/onnx") == ["model.onnx"]
