"""`quantize_static` and `quantize_dynamic`. Each also returns octile's result, which has the report."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from octile._arguments import Model, path_argument
from octile._errors import InputError, OctileWarning
from octile._options import CalibrationOptions, PathLike
from octile._quantize import Result
from octile._statistics import calibrate
from octile.compat.onnxruntime import _models
from octile.compat.onnxruntime._cache import read_cache, save_tensors_data
from octile.compat.onnxruntime._checks import member, provider_among
from octile.compat.onnxruntime._configs import DynamicQuantConfig, QuantConfig, StaticQuantConfig, get_qdq_config
from octile.compat.onnxruntime._feeds import FirstFeeds, feeds_of, strided_feeds
from octile.compat.onnxruntime._request import Request
from octile.compat.onnxruntime._translate import Arguments, dynamic_request, static_request
from octile.compat.onnxruntime.calibrate import CalibrationDataReader
from octile.compat.onnxruntime.matmul_nbits_quantizer import MatMulNBitsQuantizer
from octile.compat.onnxruntime.quant_utils import (
    CalibrationMethod,
    QuantFormat,
    QuantizationMode,
    QuantType,
    TensorsData,
    table_of,
)

__all__ = [
    "DynamicQuantConfig",
    "QuantConfig",
    "QuantizationMode",
    "StaticQuantConfig",
    "get_qdq_config",
    "quantize",
    "quantize_dynamic",
    "quantize_static",
]

# As much as refining can use.
_KEPT_SAMPLES = 128
_KEPT_BYTES = 80_000_000


def _cached_ranges(cache: Path | None, method: CalibrationMethod) -> TensorsData | None:
    if cache is None or not cache.exists():
        return None
    if not cache.is_file():
        raise InputError(f"calibration_cache_path must name a file, not {str(cache)!r}")
    ranges, smoothed = read_cache(cache)
    if ranges.calibration_method != method:
        raise InputError(
            f"the cache {str(cache)!r} was made by {ranges.calibration_method}, not by calibrate_method={method}. "
            "Delete it, or give that method"
        )
    return None if smoothed else ranges


def _calibrate_then_run(
    request: Request, feeds: Iterator[Any], provider: str | None, cache: Path | None, method: CalibrationMethod
) -> Result:
    kept = FirstFeeds(_KEPT_SAMPLES, _KEPT_BYTES)
    own = {name: value for name, value in request.own_options.items() if name in CalibrationOptions.__optional_keys__}
    options: dict[str, Any] = {"samples": "all", "provider": provider, **own}
    statistics = request.options["stats"] = calibrate(request.model, kept.passing(feeds), **options)
    result = request.run(list(kept.feeds) or None)
    if cache is not None:
        activations = request.target["activations"]
        evenly = activations["symmetric"] or activations.get("clips_evenly", False)
        percentile = request.options.get("percentile")
        ranges = statistics.ranges(request.options["method"], percentile=percentile, symmetric=evenly)
        save_tensors_data(TensorsData(method, ranges), cache)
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
    cache = Path(path_argument(calibration_cache_path, "calibration_cache_path")) if calibration_cache_path else None
    method = member(CalibrationMethod, calibrate_method, "calibrate_method")
    scope = (op_types_to_quantize, nodes_to_quantize, nodes_to_exclude)
    arguments = Arguments(model_input, weight_type, per_channel, reduce_range, *scope, extra_options)
    request = static_request(arguments, activation_type, quant_format, method)
    if (cached := _cached_ranges(cache, method)) is not None:
        request.ranges = table_of(cached, "the cache")
        result = request.run(None)
    elif (reader := calibration_data_reader) is None:
        raise InputError("quantize_static needs a calibration_data_reader, or a calibration_cache_path that exists")
    else:
        stride = (extra_options or {}).get("CalibStridedMinMax")
        feeds = strided_feeds(reader, int(stride)) if stride else feeds_of(reader)
        request.options["samples"] = "all"
        provider = provider_among(calibration_providers)
        in_one_pass = provider is None and cache is None
        result = request.run(feeds) if in_one_pass else _calibrate_then_run(request, feeds, provider, cache, method)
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
    scope = (op_types_to_quantize, nodes_to_quantize, nodes_to_exclude)
    request = dynamic_request(Arguments(model_input, weight_type, per_channel, reduce_range, *scope, extra_options))
    result = request.run(None)
    _models.save(result, output, use_external_data_format, request.edits)
    return result


def quantize(model_input: Model, model_output: PathLike, quant_config: object) -> Result:
    """Takes a static, dynamic or weight-only configuration, this package's or ONNX Runtime's."""
    kinds = {kind.__name__ for kind in type(quant_config).__mro__}
    if "WeightOnlyQuantConfig" in kinds:
        quantizer = MatMulNBitsQuantizer(model_input, algo_config=quant_config)
        quantizer.process()
        quantizer.model.save_model_to_file(model_output, use_external_data_format=True)
        return quantizer.model.result
    for kind, call in ((StaticQuantConfig, quantize_static), (DynamicQuantConfig, quantize_dynamic)):
        if kind.__name__ in kinds:
            arguments = {field.name: getattr(quant_config, field.name, None) for field in dataclasses.fields(kind)}
            return call(model_input, model_output, **arguments)  # type: ignore[arg-type]
    raise InputError(
        "quant_config must be a StaticQuantConfig, a DynamicQuantConfig or a WeightOnlyQuantConfig, "
        f"not a {type(quant_config).__name__}"
    )
