"""Calibrators. They keep a sketch of each tensor, never its values."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from octile._arguments import Model, model_argument, options_argument
from octile._calibration import calibrate_here
from octile._core import statistics as native
from octile._errors import InputError
from octile._observer import Observer
from octile._options import PathLike
from octile.compat.onnxruntime._checks import ExtraOptions, feeds_of, member, names, provider_among
from octile.compat.onnxruntime.quant_utils import CalibrationMethod, TensorData, TensorsData, method_for

__all__ = [
    "CalibraterBase",
    "CalibrationDataReader",
    "CalibrationMethod",
    "MinMaxCalibrater",
    "TensorData",
    "TensorsData",
    "create_calibrator",
]

NO_AVERAGES = "ranges here do not depend on the samples' order. To damp outliers, use CalibrationMethod.Percentile"
_FIXED_BINS = "leave it out: a sketch's bins are fixed, and at most 0.4% of a value wide"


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
    """What `create_calibrator` returns."""

    def __init__(
        self,
        model: Model,
        op_types: Sequence[str] | None,
        calibrate_method: CalibrationMethod,
        extra_options: Mapping[str, Any] | None,
    ) -> None:
        self._model = model_argument(model)
        self._kind = member(CalibrationMethod, calibrate_method, "calibrate_method")
        self._method = method_for(self._kind)
        self._scope = (names(op_types), self._method != "minmax")
        self._statistics: native.Statistics | None = None
        self.execution_providers: Sequence[Any] = ["CPUExecutionProvider"]

        extra = ExtraOptions(extra_options)
        self._symmetric = bool(extra.take("symmetric", self._method != "minmax"))
        percentile = extra.take("percentile") if self._method == "percentile" else None
        self._rule = options_argument({"method": self._method, "percentile": percentile})
        self._options = options_argument({"samples": "all", **extra.take("octile", {})})
        extra.take("max_intermediate_outputs")  # none is held, so any bound is met
        extra.only("moving_average", False, NO_AVERAGES)
        extra.only("averaging_constant", 0.01, NO_AVERAGES)
        extra.only("per_channel", False, "activations get one range each; leave it out")
        extra.only("num_bins", 128 if self._method == "entropy" else 2048, _FIXED_BINS)
        extra.only("num_quantized_bins", 128, _FIXED_BINS)
        extra.finish()

    def set_execution_providers(self, execution_providers: Sequence[Any] = ("CPUExecutionProvider",)) -> None:
        """Calibration runs on the first that is installed. A missing one gives a warning."""
        self.execution_providers = execution_providers

    def collect_data(self, data_reader: CalibrationDataReader) -> None:
        """Adds all of the reader's samples. A call that fails adds none."""
        options = {"provider": provider_among(self.execution_providers), **self._options}
        with Observer(None) as observer:
            part = calibrate_here(self._model, feeds_of(data_reader), options, self._scope, observer)
        self._statistics = part if self._statistics is None else native.merge([self._statistics, part])

    def compute_data(self) -> TensorsData:
        """The ranges of all samples so far, whatever their order and grouping."""
        if self._statistics is None:
            raise InputError("no data has been collected; call collect_data() first")
        ranges = self._statistics.ranges(self._rule, self._symmetric)
        if self._method == "minmax" and self._symmetric:
            ranges = {name: (min(low, -high), max(-low, high)) for name, (low, high) in ranges.items()}
        shape = (1,) if self._method == "minmax" else ()  # as in ONNX Runtime
        arrays = {name: tuple(np.full(shape, end, np.float32) for end in ends) for name, ends in ranges.items()}
        return TensorsData(self._kind, arrays)

    def augment_graph(self) -> None:
        """Nothing is due: the model is tapped in memory."""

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
        super().__init__(model_path, op_types_to_calibrate, CalibrationMethod.MinMax, extra)


def create_calibrator(
    model: Model,
    op_types_to_calibrate: Sequence[str] | None = None,
    augmented_model_path: PathLike = "augmented_model.onnx",
    calibrate_method: CalibrationMethod = CalibrationMethod.MinMax,
    use_external_data_format: bool = False,
    providers: Sequence[Any] | None = None,
    extra_options: Mapping[str, Any] | None = None,
) -> CalibraterBase:
    """An empty list of operators means all.

    `augmented_model_path` and `use_external_data_format` describe a scratch file, which octile has no need to write.
    """
    calibrator = CalibraterBase(model, op_types_to_calibrate, calibrate_method, extra_options)
    if providers:
        calibrator.set_execution_providers(providers)
    return calibrator
