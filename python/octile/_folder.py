"""Model folders, as Optimum, onnxruntime-genai and the Hugging Face Hub lay them out."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from octile._arguments import Model, model_argument, options_argument, path_argument
from octile._core import folder as native
from octile._data import Data, NativeData, data_argument
from octile._evaluate import EvaluateOptions
from octile._observer import Observer, ProgressChoice
from octile._options import DataOptions, Options, PathLike
from octile._report import Summary

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["FolderReport", "compare_folder", "evaluate_folder", "inspect_folder", "quantize_folder", "write_kv_scales"]


@dataclass(frozen=True)
class FolderFile:
    """One model. `text` and `summary` are what the command prints for a single file, without and with `--json`."""

    name: str
    role: str
    choice: str
    text: str
    summary: dict[str, Any]


@dataclass(frozen=True)
class TranscriptCheck:
    """What a result's encoder and decoder write together, beside what the float ones write."""

    result: str
    samples: int
    held_out: bool
    unit: str
    length: int
    errors: int
    float_ms: float | None
    quantized_ms: float | None
    speedup: float | None


@dataclass(frozen=True, repr=False)
class FolderReport(Summary):
    """Each model's figures, and those of an encoder and its decoder together. `print` gives the command's summary."""

    folder: str
    files: list[FolderFile]
    transcripts: list[TranscriptCheck]
    notes: list[str]
    warnings: list[str]


def _report(text: str, json_text: str, file_texts: list[str]) -> FolderReport:
    files = [file | {"text": own} for file, own in zip(json.loads(json_text)["files"], file_texts, strict=True)]
    return FolderReport._read(text, json_text, files=files)


def _data_for(data: Data | None, model: str | bytes, settings: dict[str, object]) -> NativeData:
    """Arrays feed a folder's encoder, or else its only model."""
    if isinstance(model, str) and os.path.isdir(model) and not isinstance(data, str | os.PathLike | None):
        model = os.path.join(model, min(native.models_in(model), key=lambda name: "encoder" not in name))
    return data_argument(data, model, settings)


def _run(
    work: Callable[..., tuple[str, str, list[str]]],
    folder: PathLike,
    others: Iterable[PathLike],
    data: Data | None,
    progress: ProgressChoice,
    options: Mapping[str, object],
) -> FolderReport:
    path, settings = path_argument(folder, "the folder"), options_argument(options)
    paths = [path_argument(each, "the result") for each in others]
    with Observer(progress) as observer:
        return _report(*work(path, paths, _data_for(data, path, settings), settings, observer))


def quantize_folder(
    folder: PathLike,
    data: Data | None = None,
    *,
    output: PathLike,
    progress: ProgressChoice = None,
    **options: Unpack[Options],
) -> FolderReport:
    """Quantizes each model of a folder, and writes a whole folder that the same loader opens.

    `data` is a path of text, recordings or samples, or arrays for the folder's encoder or only model. With no `mode`,
    each file gets the one that suits it. The rest is as for `quantize`.
    """
    return _run(native.quantize, folder, [output], data, progress, options)


def evaluate_folder(
    float_folder: PathLike,
    results: PathLike | Iterable[PathLike],
    data: Data,
    labels: PathLike | None = None,
    *,
    progress: ProgressChoice = None,
    **options: Unpack[EvaluateOptions],
) -> FolderReport:
    """As `evaluate`, for each model of a folder."""
    folders = [results] if isinstance(results, str | os.PathLike) else results
    return _run(native.evaluate, float_folder, folders, data, progress, {**options, "labels": labels})


def compare_folder(
    float_folder: PathLike,
    result: PathLike,
    data: Data,
    *,
    progress: ProgressChoice = None,
    **options: Unpack[DataOptions],
) -> FolderReport:
    """As `compare`, for each model of a folder."""
    return _run(native.compare, float_folder, [result], data, progress, options)


def inspect_folder(folder: PathLike, *, at: str | None = None, target: PathLike | None = None) -> FolderReport:
    """As `inspect`, for each model of a folder."""
    return _report(*native.inspect(path_argument(folder, "the folder"), at or "", os.fspath(target or "")))


def write_kv_scales(
    model: Model,
    data: Data,
    output: PathLike,
    *,
    per_tensor: bool = False,
    progress: ProgressChoice = None,
    **options: Unpack[DataOptions],
) -> None:
    """Measures a decoder's cache, and writes the scales for onnxruntime-genai's `kv_cache_scale_file`."""
    source, settings = model_argument(model), options_argument(options)
    with Observer(progress) as observer:
        path = path_argument(output, "the output")
        native.write_kv_scales(source, _data_for(data, source, settings), path, per_tensor, settings, observer)
