"""The keywords' types. `docs/options.md` says what each means; None always means the default."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, TypeAlias, TypedDict

from octile._scopes import Between, Method, Override, Scope

PathLike: TypeAlias = str | os.PathLike[str]
_Names: TypeAlias = str | Iterable[str]
_Paths: TypeAlias = PathLike | Iterable[PathLike]
_Betweens: TypeAlias = str | Between | Iterable[str | Between]
_Size: TypeAlias = int | str | tuple[int, int]
_Numbers: TypeAlias = float | str | Sequence[float]
Task: TypeAlias = Literal["auto", "classify", "detect", "segment", "image", "embed", "ctc", "language", "signal"]
_Refinement: TypeAlias = Literal["bias_correction", "rounding", "ranges", "equalisation", "repair"]


class DataOptions(TypedDict, total=False):
    """For everything that runs a model on samples."""

    config: PathLike | None

    samples: int | Literal["all"] | None
    input: _Names | Mapping[str, float | Sequence[float]] | None

    tokenizer: PathLike | None
    text_columns: _Names | None
    sample_length: int | None
    sample_rate: int | None

    preprocess: str | None
    image_size: _Size | None
    resize: int | None
    resize_filter: Literal["bilinear", "bicubic", "linear", "nearest"] | None
    letterbox: bool | None
    pad_value: float | None
    bgr: bool | None
    scale: float | None
    mean: _Numbers | None
    std: _Numbers | None
    ignore_exif: bool | None

    max_memory: int | str | None
    threads: int | None
    sample_timeout: float | None
    op_library: _Paths | None


class CalibrationOptions(DataOptions, total=False):
    """For everything that gathers statistics."""

    provider: str | None
    checkpoint: PathLike | None
    resume: bool | None


class RangeOptions(CalibrationOptions, total=False):
    """For everything that chooses ranges."""

    method: Method | None
    percentile: float | None
    stats: _Paths | None


class Options(RangeOptions, total=False):
    """The keywords of `quantize` and `dry_run`."""

    target: PathLike | None
    mode: Literal["auto", "static", "dynamic", "weights8", "weights4"] | None
    effort: Literal["quick", "standard", "thorough"] | None
    activations: Literal["int8", "int16", "fp8"] | None
    weights: Literal["auto", "int4", "nvfp4", "mxfp4"] | None
    format: Literal["qdq", "qoperator"] | None
    quantize_all: bool | None
    full_range_weights: bool | None
    per_tensor_weights: bool | None
    symmetric_activations: bool | None
    power_of_two: bool | None
    integer_io: bool | None
    float_type: Literal["auto", "float32", "float16"] | None
    runtime_version: str | None

    input_shape: _Names | Mapping[str, Sequence[int]] | None
    rewrites: _Names | None
    tune: bool | None
    tune_seconds: float | None

    block_size: int | None
    symmetric_weights: bool | None
    float32_scales: bool | None
    max_bits: float | None

    exclude: Scope | None
    exclude_glob: _Names | None
    exclude_regex: _Names | None
    exclude_type: _Names | None
    exclude_between: _Betweens | None
    include: Scope | None
    include_glob: _Names | None
    include_regex: _Names | None
    include_type: _Names | None
    include_between: _Betweens | None
    overrides: Override | str | Iterable[Override | str] | None

    ranges: PathLike | None
    bake_preprocessing: Literal["nchw", "nhwc"] | None
    input_size: _Size | None

    task: Task | None
    labels: PathLike | None
    min_sqnr: float | None
    min_speedup: float | None
    max_lifted: float | str | None
    metric: Callable[[str], float] | None
    max_drop: float | None
    without: _Refinement | Iterable[_Refinement] | None
    no_verify: bool | None

    chip: str | None
    compiler_python: PathLike | None
    nncase_python: PathLike | None
    compile_timeout: float | None
