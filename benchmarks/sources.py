"""Ways to get a model. Each gives a function that writes the model's file, or folder, at a path."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import onnx

HERE = Path(__file__).resolve().parent
HOME = Path(os.environ.get("BENCHMARK_HOME", Path.home() / ".cache/octile/benchmarks")).absolute()

Source = Callable[[Path], None]


def built(build: Callable[[], onnx.ModelProto]) -> Source:
    return lambda path: onnx.save(build(), path)


def downloaded(repository: str) -> Source:
    def make(path: Path) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(repository, "onnx/model.onnx"), path)

    return make


def _torch_python() -> str:
    """PyTorch is large, so it is installed only when a model must be exported."""
    if given := os.environ.get("BENCHMARK_EXPORT_PYTHON"):
        return given
    venv = HOME / "export-venv"
    python = str(venv / "bin/python")
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "onnx", "timm", "torch", "transformers"], check=True)
    return python


def exported(kind: str, name: str) -> Source:
    def make(path: Path) -> None:
        subprocess.run([_torch_python(), HERE / "export.py", kind, name, path], check=True)

    return make


def _run_exporter(module: str, *words: str | Path, packages: str | None = None) -> None:
    """Optimum and onnxruntime-genai need other versions of transformers than export.py does."""
    folder = HOME / "exporters"
    if not (folder / "builder").is_dir():  # the last thing that the script makes
        subprocess.run([HERE.parent / "scripts/setup-exporters", folder], check=True)
    variables = os.environ | {"PYTHONPATH": str(folder / packages) if packages else ""}
    # ONNX Runtime would otherwise load the system's C++ library, which may be too old for this PyTorch.
    variables["LD_PRELOAD"] = str(folder / "lib/libstdc++.so.6")
    subprocess.run([folder / "bin/python", "-m", module, *words], env=variables, stdout=sys.stderr, check=True)


def built_by_genai(name: str) -> Source:
    def make(path: Path) -> None:
        settings = ["-p", "fp32", "-e", "cpu", "-c", str(HOME / "genai-cache"), "--extra_options", "hf_token=false"]
        _run_exporter("onnxruntime_genai.models.builder", "-m", name, "-o", path, *settings, packages="builder")

    return make


def exported_by_optimum(name: str, task: str) -> Source:
    def make(path: Path) -> None:
        _run_exporter("optimum.exporters.onnx", "-m", name, "--task", task, path)
        for half in ("decoder_model.onnx", "decoder_with_past_model.onnx"):  # the merged decoder holds both
            (path / half).unlink(missing_ok=True)

    return make


def fetched(source: Source, path: Path) -> Path:
    """Made on first use, under another name until it is whole."""
    if not path.exists():
        print(f"Making {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name(f"unfinished-{path.name}")
        shutil.rmtree(unfinished, ignore_errors=True)
        source(unfinished)
        unfinished.replace(path)
    return path
