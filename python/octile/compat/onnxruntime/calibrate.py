"""Calibrators. They keep a sketch of each tensor, never its values."""

from __future__ import annotations

import abc
import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from octile._arguments import Model, model_argument, options_argument
from octile._calibration import calibrate_here
from octile._core import statistics as native
from octile._errors import InputError
from octile._observer import Observer
from octile._options import PathLike
from octile.compat.onnxruntime import _models
from octile.compat.onnxruntime._cache import load_tensors_data, save_tensors_data
from octile.compat.onnxruntime._checks import ExtraOptions, member, names, provider_among, refuse
from octile.compat.onnxruntime._feeds import FirstFeeds, feeds_of
from octile.compat.onnxruntime.quant_utils import CalibrationMethod, TensorData, TensorsData, method_for

__all__ = [
    "CalibraterBase",
    "CalibrationDataReader",
    "CalibrationMethod",
    "EntropyCalibrater",
    "MinMaxCalibrater",
    "PercentileCalibrater",
    "TensorData",
    "TensorsData",
    "create_calibrator",
    "load_tensors_data",
    "save_tensors_data",
]

NO_AVERAGES = "ranges here do not depend on the samples' order. To damp outliers, use CalibrationMethod.Percentile"
_FIXED_BINS = "leave it out: a sketch's bins are fixed, and at most 0.4% of a value wide"
# Enough to check a result that is made from the ranges, and to correct its biases.
_KEPT_SAMPLES = 32
_KEPT_BYTES = 8_000_000


class CalibrationDataReader(abc.ABC):
    """Any object with `get_next` counts as one."""

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        return (cls is CalibrationDataReader and callable(getattr(other, "get_next", None))) or NotImplemented

    @abc.abstractmethod
    def get_next(self) -> Mapping[str, Any] | None:
        """The next feed, or None at the end."""

    def __iter__(self) -> CalibrationDataReader:
        return self

    def __next__(self) -> Mapping[str, Any]:
        if (feed := self.get_next()) is None:
            raise StopIteration
        return feed


class CalibraterBase:
    """What the calibrators share. `options` holds those of `create_calibrator`."""

    def __init__(
        self,
        model: Model,
        op_types: Sequence[str] | None,
        augmented_model_path: PathLike,
        calibrate_method: CalibrationMethod,
        options: Mapping[str, Any] | None,
    ) -> None:
        self._model = model_argument(model)
        self._kind = calibrate_method
        self._method = method_for(self._kind)
        self._scope = (names(op_types), self._method != "minmax")
        self._statistics: native.Statistics | None = None
        self._kept = FirstFeeds(_KEPT_SAMPLES, _KEPT_BYTES)
        self.augmented_model_path = augmented_model_path
        self.execution_providers: Sequence[Any] = ["CPUExecutionProvider"]

        extra = ExtraOptions(options)
        self.symmetric = bool(extra.take("symmetric", self._method == "percentile"))
        percentile = extra.take("percentile") if self._method == "percentile" else None
        self._rule = options_argument({"method": self._method, "percentile": percentile})
        self._options = options_argument({"samples": "all", **extra.take("octile", {})})
        if self._method == "minmax":
            extra.only("moving_average", False, NO_AVERAGES)
            extra.only("per_channel", False, "activations get one range each; leave it out")
        else:
            extra.only("num_bins", 128 if self._method == "entropy" else 2048, _FIXED_BINS)
        if self._method == "entropy":
            extra.only("num_quantized_bins", 128, _FIXED_BINS)
        # These are another method's, or bound a store that octile does not have.
        extra.ignore("averaging_constant", "max_intermediate_outputs", "moving_average", "per_channel")
        extra.ignore("num_bins", "num_quantized_bins", "percentile", "scenario")
        extra.finish()

    def set_execution_providers(self, execution_providers: Sequence[Any] = ("CPUExecutionProvider",)) -> None:
        """Calibration runs on the first that is installed. A missing one gives a warning."""
        self.execution_providers = execution_providers

    def collect_data(self, data_reader: CalibrationDataReader) -> None:
        """Adds all of the reader's samples. A call that fails adds none."""
        options = {"provider": provider_among(self.execution_providers), **self._options}
        kept = copy.copy(self._kept)
        with Observer(None) as observer:
            part = calibrate_here(self._model, kept.passing(feeds_of(data_reader)), options, self._scope, observer)
        self._kept = kept
        self._statistics = part if self._statistics is None else native.merge([self._statistics, part])

    def compute_data(self) -> TensorsData:
        """The ranges of all samples so far, whatever their order and grouping."""
        if self._statistics is None:
            raise InputError("no data has been collected; call collect_data() first")
        ranges = self._statistics.ranges(self._rule, self.symmetric)
        if self._method == "minmax" and self.symmetric:
            ranges = {name: (min(low, -high), max(-low, high)) for name, (low, high) in ranges.items()}
        shape = (1,) if self._method == "minmax" else ()  # as in ONNX Runtime
        arrays = {name: tuple(np.full(shape, end, np.float32) for end in ends) for name, ends in ranges.items()}
        data = TensorsData(self._kind, arrays)
        data.samples = list(self._kept.feeds)
        return data

    compute_range = compute_data  # its name before ONNX Runtime 1.16

    def augment_graph(self) -> None:
        """octile taps the model in memory. Readers open this file for the inputs' names, so it gets a plain copy."""
        _models.save_copy(self._model, _models.check_output(self.augmented_model_path, "augmented_model_path"))

    def create_inference_session(self) -> None:
        """Nothing is due: `collect_data` loads the model."""


class MinMaxCalibrater(CalibraterBase):
    def __init__(
        self,
        model_path: Model,
        op_types_to_calibrate: Sequence[str] | None = None,
        augmented_model_path: PathLike = "augmented_model.onnx",
        symmetric: bool = False,
        use_external_data_format: bool = False,
        moving_average: bool = False,
        averaging_constant: float = 0.01,
        max_intermediate_outputs: int | None = None,
        per_channel: bool = False,
    ) -> None:
        extra = {
            "symmetric": symmetric,
            "moving_average": moving_average,
            "averaging_constant": averaging_constant,
            "max_intermediate_outputs": max_intermediate_outputs,
            "per_channel": per_channel,
        }
        super().__init__(model_path, op_types_to_calibrate, augmented_model_path, CalibrationMethod.MinMax, extra)


def _check_method(given: str, own: str) -> None:
    if given != own:
        refuse("method", given, f"this class is for {own!r}; use the other method's class")


class EntropyCalibrater(CalibraterBase):
    def __init__(
        self,
        model_path: Model,
        op_types_to_calibrate: Sequence[str] | None = None,
        augmented_model_path: PathLike = "augmented_model.onnx",
        use_external_data_format: bool = False,
        method: str = "entropy",
        symmetric: bool = False,
        num_bins: int = 128,
        num_quantized_bins: int = 128,
    ) -> None:
        _check_method(method, "entropy")
        extra = {"symmetric": symmetric, "num_bins": num_bins, "num_quantized_bins": num_quantized_bins}
        super().__init__(model_path, op_types_to_calibrate, augmented_model_path, CalibrationMethod.Entropy, extra)


class PercentileCalibrater(CalibraterBase):
    def __init__(
        self,
        model_path: Model,
        op_types_to_calibrate: Sequence[str] | None = None,
        augmented_model_path: PathLike = "augmented_model.onnx",
        use_external_data_format: bool = False,
        method: str = "percentile",
        symmetric: bool = False,
        num_bins: int = 2048,
        percentile: float = 99.999,
    ) -> None:
        _check_method(method, "percentile")
        extra = {"symmetric": symmetric, "num_bins": num_bins, "percentile": percentile}
        super().__init__(model_path, op_types_to_calibrate, augmented_model_path, CalibrationMethod.Percentile, extra)


_CALIBRATORS: dict[str, type[CalibraterBase]] = {
    "minmax": MinMaxCalibrater,
    "entropy": EntropyCalibrater,
    "percentile": PercentileCalibrater,
}


def create_calibrator(
    model: Model,
    op_types_to_calibrate: Sequence[str] | None = None,
    augmented_model_path: PathLike = "augmented_model.onnx",
    calibrate_method: CalibrationMethod = CalibrationMethod.MinMax,
    use_external_data_format: bool = False,
    providers: Sequence[Any] | None = None,
    extra_options: Mapping[str, Any] | None = None,
) -> CalibraterBase:
    """An empty list of operators means all."""
    method = member(CalibrationMethod, calibrate_method, "calibrate_method")
    calibrator = object.__new__(_CALIBRATORS[method_for(method)])  # its own constructor takes no dict of options
    CalibraterBase.__init__(calibrator, model, op_types_to_calibrate, augmented_model_path, method, extra_options)
    if augmented_model_path:
        CalibraterBase.augment_graph(calibrator)  # Olive replaces the subclass's with one that edits real taps
    if providers:
        calibrator.set_execution_providers(providers)
    return calibrator
