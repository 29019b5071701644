"""`quantize` and `quantize_with_accuracy_control`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import onnx

from octile.compat.nncf._advanced import advanced_options
from octile.compat.nncf._checks import check_dataset, instance, member, refuse, refuse_changed
from octile.compat.nncf._run import Subset, run
from octile.compat.nncf._sources import Source, source_of
from octile.compat.nncf.data import Dataset
from octile.compat.nncf.errors import ValidationError
from octile.compat.nncf.parameters import DropType, ModelType, QuantizationMode, QuantizationPreset, TargetDevice
from octile.compat.nncf.quantization.advanced_parameters import (
    AdvancedAccuracyRestorerParameters,
    AdvancedQuantizationParameters,
)
from octile.compat.nncf.scopes import IgnoredScope

_Model = TypeVar("_Model")  # an onnx.ModelProto or an openvino.Model
_OWN_SEARCH = dict.fromkeys(
    ("max_num_iterations", "tune_hyperparams", "ranking_subset_size", "intermediate_model_dir", "restore_mode"),
    "octile ranks the layers and bounds its search by itself; leave it out",
)


def _options(
    preset: QuantizationPreset | None,
    target_device: TargetDevice,
    fast_bias_correction: bool,
    model_type: ModelType | None,
    advanced: AdvancedQuantizationParameters,
) -> dict[str, Any]:
    if model_type is not None:  # octile finds a transformer's parts by their structure, whether told or not
        member("model_type", ModelType, model_type)
    symmetric = preset is not None and member("preset", QuantizationPreset, preset) is QuantizationPreset.PERFORMANCE
    return {
        "symmetric_activations": symmetric,
        "full_range_weights": member("target_device", TargetDevice, target_device) is TargetDevice.CPU_SPR,
        "effort": "standard" if fast_bias_correction else "thorough",
        **advanced_options(advanced),
    }


def quantize(
    model: _Model,
    calibration_dataset: Dataset,
    *,
    mode: QuantizationMode | None = None,
    preset: QuantizationPreset | None = None,
    target_device: TargetDevice = TargetDevice.ANY,
    subset_size: int = 300,
    fast_bias_correction: bool = True,
    model_type: ModelType | None = None,
    ignored_scope: IgnoredScope | None = None,
    advanced_parameters: AdvancedQuantizationParameters | None = None,
) -> _Model:
    """An 8-bit Q/DQ model for OpenVINO, from the first `subset_size` items of the dataset, each read once."""
    source = source_of(model)
    if mode is not None:
        refuse("mode", mode, "octile.quantize(target='tensorrt', activations='fp8') gives FP8 E4M3")
    advanced = instance("advanced_parameters", AdvancedQuantizationParameters, advanced_parameters)
    options = _options(preset, target_device, fast_bias_correction, model_type, advanced)
    options["exclude"] = source.excluded(instance("ignored_scope", IgnoredScope, ignored_scope))
    data = Subset("calibration_dataset", calibration_dataset, subset_size, source.feeds)
    quantized: _Model = source.in_kind(run(source.model, data, options, advanced.backend_params))
    return quantized


def _scorer(source: Source, dataset: Dataset, validation_fn: Callable[..., Any]) -> Callable[[onnx.ModelProto], float]:
    check_dataset("validation_dataset", dataset)
    if not callable(validation_fn):
        raise ValidationError(f"validation_fn must be a function, not {type(validation_fn).__name__}")
    items = dataset.get_data()
    if isinstance(getattr(dataset, "_data_source", None), Iterator):  # every trial needs all of it
        items = list(items)

    def score(model: onnx.ModelProto) -> float:
        returned = validation_fn(source.to_validate(model), items)
        value = returned[0] if isinstance(returned, tuple) else returned
        if not hasattr(value, "__float__"):
            raise ValidationError(f"validation_fn must return a number, or a tuple that starts with one, not {value!r}")
        return float(value)

    return score


def quantize_with_accuracy_control(
    model: _Model,
    calibration_dataset: Dataset,
    validation_dataset: Dataset,
    validation_fn: Callable[[Any, Iterable[Any]], Any],
    *,
    max_drop: float = 0.01,
    drop_type: DropType = DropType.ABSOLUTE,
    preset: QuantizationPreset | None = None,
    target_device: TargetDevice = TargetDevice.ANY,
    subset_size: int = 300,
    fast_bias_correction: bool = True,
    model_type: ModelType | None = None,
    ignored_scope: IgnoredScope | None = None,
    advanced_quantization_parameters: AdvancedQuantizationParameters | None = None,
    advanced_accuracy_restorer_parameters: AdvancedAccuracyRestorerParameters | None = None,
) -> _Model:
    """As `quantize`, but turns layers back to float until `validation_fn` falls by at most `max_drop`."""
    source = source_of(model)
    name = "advanced_accuracy_restorer_parameters"
    restorer = instance(name, AdvancedAccuracyRestorerParameters, advanced_accuracy_restorer_parameters)
    refuse_changed(name, restorer, _OWN_SEARCH)
    name = "advanced_quantization_parameters"
    advanced = instance(name, AdvancedQuantizationParameters, advanced_quantization_parameters)
    options = _options(preset, target_device, fast_bias_correction, model_type, advanced)
    options["exclude"] = source.excluded(instance("ignored_scope", IgnoredScope, ignored_scope))
    data = Subset("calibration_dataset", calibration_dataset, subset_size, source.feeds)

    score = _scorer(source, validation_dataset, validation_fn)
    relative = member("drop_type", DropType, drop_type) is DropType.RELATIVE
    options["max_drop"] = max_drop * abs(score(source.model)) if relative else max_drop
    options["metric"] = lambda path: score(onnx.load(path))
    quantized: _Model = source.in_kind(run(source.model, data, options, advanced.backend_params))
    return quantized
