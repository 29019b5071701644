"""The models that are measured, and where each comes from."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import lookalikes
import onnx
from samples import Images, Passages, Text

HOME = Path(os.environ.get("BENCHMARK_HOME", Path.home() / ".cache/octile/benchmarks")).absolute()

_Maker = Callable[[Path], None]


@dataclass(frozen=True)
class Case:
    make: _Maker
    inputs: Images | Text | Passages
    cost_samples: int
    quality_samples: int = 128


def _built(build: Callable[[], onnx.ModelProto]) -> _Maker:
    return lambda path: onnx.save(build(), path)


def _downloaded(repository: str) -> _Maker:
    def make(path: Path) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(repository, "onnx/model.onnx"), path)

    return make


def _exporting_python() -> str:
    """PyTorch is large, so it is installed only when a model must be exported."""
    if given := os.environ.get("BENCHMARK_EXPORT_PYTHON"):
        return given
    venv = HOME / "export-venv"
    python = str(venv / "bin/python")
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "onnx", "timm", "torch", "transformers"], check=True)
    return python


def _exported(kind: str, name: str) -> _Maker:
    def make(path: Path) -> None:
        subprocess.run([_exporting_python(), Path(__file__).with_name("export.py"), kind, name, path], check=True)

    return make


_IMAGENET = Images(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225), preset="imagenet")
_SIGNED = Images(mean=(0.5,) * 3, std=(0.5,) * 3)
_MINILM = "Xenova/all-MiniLM-L6-v2"
_SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
_SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

CASES = {
    "resnet18": Case(_exported("timm", "resnet18.a1_in1k"), _IMAGENET, 300),
    "resnet50": Case(_exported("timm", "resnet50.a1_in1k"), _IMAGENET, 300),
    "mobilenetv3": Case(_exported("timm", "mobilenetv3_large_100.ra_in1k"), _IMAGENET, 300),
    "vit_base": Case(_exported("image-classifier", "google/vit-base-patch16-224"), _SIGNED, 32, 32),
    "minilm": Case(_downloaded(_MINILM), Text(_MINILM), 512),
    "distilbert_sst2": Case(_exported("text-classifier", _SST2), Text(_MINILM), 512),  # they share BERT's vocabulary
    "smollm2": Case(_exported("decoder", _SMOLLM2), Passages(_SMOLLM2), 32, 32),
    "detector640": Case(_built(lookalikes.detector), Images(), 256, 32),
    "restorer512": Case(_built(lookalikes.restorer), _SIGNED, 4, 4),
    "deep_residual": Case(_built(lookalikes.deep_residual), Images(), 32, 32),
}


def model_file(name: str) -> Path:
    """Made on first use."""
    path = HOME / "models" / f"{name}.onnx"
    if not path.exists():
        print(f"Making {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part.onnx")
        CASES[name].make(unfinished)
        unfinished.replace(path)
    return path
