"""`quantize_static` and `quantize_dynamic`. Each also returns octile's result, which has the report."""

from __future__ import annotations

import copy
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from octile._arguments import Model
from octile._errors import InputError, OctileWarning
from octile._options import CalibrationOptions, PathLike
from octile._quantize import Result
from octile._statistics import Statistics, Table, calibrate
from octile.compat.onnxruntime import _models
from octile.compat.onnxruntime._checks import feeds_of, member, provider_among
from octile.compat.onnxruntime._request import Request
from octile.compat.onnxruntime.calibrate import CalibrationDataReader
from octile.compat.onnxruntime.quant_utils import CalibrationMethod, QuantFormat, QuantType, method_for

# Of a reader that is used up before quantizing starts, as much is kept as refining can use.
_KEPT_SAMPLES = 128
_KEPT_BYTES = 80_000_000


def _strided(reader: Any, stride: int) -> Iterator[Any]:
    if not (hasattr(reader, "set_range") and hasattr(reader, "__len__")):
        raise InputError("CalibStridedMinMax needs a reader with __len__ and set_range; memory is flat without it")
    length = len(reader)
    for start in range(0, length, stride):
        reader.set_range(start_index=start, end_index=min(start + stride, length))
        yield from feeds_of(reader)


def _keeping(feeds: Iterator[Any], kept: list[Any]) -> Iterator[Any]:
    size = 0
    for feed in feeds:
        if len(kept) < _KEPT_SAMPLES and size < _KEPT_BYTES:
            kept.append(copy.deepcopy(feed))
            size += sum(np.asarray(array).nbytes for array in feed.values())
        yield feed


def _write_cache(statistics: Statistics, request: Request, path: Path) -> None:
    options = request.options | request.own_options
    symmetric = request.target["activations"]["symmetric"]
    ranges = statistics.ranges(options["method"], percentile=options["percentile"], symmetric=symmetric)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".octile-") as folder:
        Table(ranges, options["method"]).save(folder, "onnxruntime")
        os.replace(Path(folder, "calibration.json"), path)


def _run_static(request: Request, reader: Any, providers: Sequence[Any] | None, cache: Path | None) -> Result:
    stride = request.extra.take("CalibStridedMinMax")
    request.read_static_extras()
    request.read_common_extras()
    if cache is not None and cache.exists():
        request.options["ranges"] = cache
        return request.run(None)
    if reader is None:
        raise InputError("quantize_static needs a calibration_data_reader, or a calibration_cache_path that exists")
    feeds = _strided(reader, int(stride)) if stride else feeds_of(reader)
    request.options["samples"] = "all"
    provider = provider_among(providers)
    if provider is None and cache is None:
        return request.run(feeds)

    kept: list[Any] = []
    own = {name: value for name, value in request.own_options.items() if name in CalibrationOptions.__optional_keys__}
    options: dict[str, Any] = {"samples": "all", "provider": provider, **own}
    statistics = request.options["stats"] = calibrate(request.model, _keeping(feeds, kept), **options)
    result = request.run(kept)
    if cache is not None:
        _write_cache(statistics, request, cache)
    return result


def quantize_static(
    model_input: Model,
    model_output: PathLike,
    calibration_data_reader: CalibrationDataReader | None = None,
    quant_format: QuantFormat = QuantFormat.QDQ,
    op_types_to_quantize: Sequence[str] | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    activation_type: QuantType = QuantType.QInt8,
    weight_type: QuantType = QuantType.QInt8,
    nodes_to_quantize: Sequence[str] | None = None,
    nodes_to_exclude: Sequence[str] | None = None,
    use_external_data_format: bool = False,
    calibrate_method: CalibrationMethod = CalibrationMethod.MinMax,
    calibration_providers: Sequence[Any] | None = None,
    extra_options: Mapping[str, Any] | None = None,
    calibration_cache_path: PathLike | None = None,
) -> Result:
    """Quantizes with fixed ranges from all of the reader's samples. `extra_options["octile"]` takes octile's own."""
    output = _models.check_output(model_output, "model_output")
    cache = _models.check_output(calibration_cache_path, "calibration_cache_path") if calibration_cache_path else None
    request = Request(model_input, extra_options)
    request.options["mode"] = "static"
    request.options["method"] = method_for(calibrate_method)
    request.options["format"] = member(QuantFormat, quant_format, "quant_format").name.lower()
    request.set_weights(weight_type, per_channel, reduce_range)
    request.set_activations(activation_type)
    request.set_scope(op_types_to_quantize, nodes_to_quantize, nodes_to_exclude)
    result = _run_static(request, calibration_data_reader, calibration_providers, cache)
    if request.target["activations"].get("type") == "int8" and any("slower" in each for each in result.report.warnings):
        advice = "ONNX Runtime's fast x86 kernels need activation_type=QuantType.QUInt8; the default is QInt8"
        warnings.warn(advice, OctileWarning, stacklevel=2)
    _models.save(result, output, use_external_data_format, request.edits)
    return result


def quantize_dynamic(
    model_input: Model,
    model_output: PathLike,
    op_types_to_quantize: Sequence[str] | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    weight_type: QuantType = QuantType.QInt8,
    nodes_to_quantize: Sequence[str] | None = None,
    nodes_to_exclude: Sequence[str] | None = None,
    use_external_data_format: bool = False,
    extra_options: Mapping[str, Any] | None = None,
) -> Result:
    """Quantizes the weights of matrix products, whose inputs get their ranges at run time."""
    output = _models.check_output(model_output, "model_output")
    request = Request(model_input, extra_options)
    request.options["mode"] = "dynamic"
    request.set_weights(weight_type, per_channel, reduce_range)
    request.set_scope(op_types_to_quantize, nodes_to_quantize, nodes_to_exclude)
    request.read_common_extras()
    result = request.run(None)
    _models.save(result, output, use_external_data_format, request.edits)
    return result


@dataclass
class StaticQuantConfig:
    """The arguments of `quantize_static`, for `quantize`."""

    calibration_data_reader: CalibrationDataReader
    calibrate_method: CalibrationMethod = CalibrationMethod.MinMax
    quant_format: QuantFormat = QuantFormat.QDQ
    activation_type: QuantType = QuantType.QInt8
    weight_type: QuantType = QuantType.QInt8
    op_types_to_quantize: Sequence[str] | None = None
    nodes_to_quantize: Sequence[str] | None = None
    nodes_to_exclude: Sequence[str] | None = None
    per_channel: bool = False
    reduce_range: bool = False
    use_external_data_format: bool = False
    calibration_providers: Sequence[Any] | None = None
    extra_options: Mapping[str, Any] | None = None


@dataclass
class DynamicQuantConfig:
    """The arguments of `quantize_dynamic`, for `quantize`."""

    weight_type: QuantType = QuantType.QInt8
    op_types_to_quantize: Sequence[str] | None = None
    nodes_to_quantize: Sequence[str] | None = None
    nodes_to_exclude: Sequence[str] | None = None
    per_channel: bool = False
    reduce_range: bool = False
    use_external_data_format: bool = False
    extra_options: Mapping[str, Any] | None = None


def quantize(
    model_input: Model, model_output: PathLike, quant_config: StaticQuantConfig | DynamicQuantConfig
) -> Result:
    if isinstance(quant_config, StaticQuantConfig):
        return quantize_static(model_input, model_output, **vars(quant_config))
    if isinstance(quant_config, DynamicQuantConfig):
        return quantize_dynamic(model_input, model_output, **vars(quant_config))
    raise InputError("quant_config must be this package's StaticQuantConfig or DynamicQuantConfig")
