"""The enumerations, calibrated ranges, and their table."""

from __future__ import annotations

import enum
import os
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octile._arguments import path_argument
from octile._errors import InputError
from octile._options import PathLike
from octile._scopes import Method
from octile._statistics import Table
from octile.compat.onnxruntime._checks import member, refuse


class _Named(enum.Enum):
    def __str__(self) -> str:
        return self.name

    @classmethod
    def from_string(cls, name: str) -> Any:
        return member(cls, name, cls.__name__)


class QuantType(_Named):
    QInt8 = 0
    QUInt8 = 1
    QFLOAT8E4M3FN = 2
    QInt16 = 3
    QUInt16 = 4
    QInt4 = 5
    QUInt4 = 6

    @property
    def tensor_type(self) -> int:
        """ONNX's code for it."""
        from onnx import TensorProto

        return int(TensorProto.DataType.Value(self.name[1:].upper()))


class QuantizationMode(_Named):
    IntegerOps = 0
    QLinearOps = 1


class QuantFormat(_Named):
    QOperator = 0
    QDQ = 1


class CalibrationMethod(enum.Enum):
    MinMax = 0
    Entropy = 1
    Percentile = 2
    Distribution = 3


def method_for(calibrate_method: object) -> Method:
    """octile's name for it."""
    methods: dict[str, Method] = {"MinMax": "minmax", "Entropy": "entropy", "Percentile": "percentile"}
    name = member(CalibrationMethod, calibrate_method, "calibrate_method").name
    if name not in methods:
        refuse("calibrate_method", name, "for FP8, call octile.quantize(target='tensorrt', activations='fp8')")
    return methods[name]


@dataclass(kw_only=True, eq=False)
class TensorData:
    """One tensor's range."""

    lowest: NDArray[np.float32]
    highest: NDArray[np.float32]

    @property
    def range_value(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return self.lowest, self.highest

    def to_dict(self) -> dict[str, object]:
        return {"lowest": self.lowest, "highest": self.highest, "CLS": "TensorData"}


class TensorsData(MutableMapping[str, TensorData]):
    """Ranges by tensor name."""

    def __init__(self, calibration_method: CalibrationMethod, data: Mapping[str, TensorData | tuple[Any, ...]]) -> None:
        self.calibration_method = calibration_method
        self.samples: list[Any] = []  # a few of the calibrator's, to refine and check a result with
        self.data = {
            name: TensorData(lowest=entry[0], highest=entry[1]) if isinstance(entry, tuple) else entry
            for name, entry in data.items()
        }

    def __getitem__(self, name: str) -> TensorData:
        return self.data[name]

    def __setitem__(self, name: str, entry: TensorData) -> None:
        self.data[name] = entry

    def __delitem__(self, name: str) -> None:
        del self.data[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.data)

    def __len__(self) -> int:
        return len(self.data)

    def to_dict(self) -> dict[str, object]:
        return {"CLS": "TensorsData", "data": self.data, "calibration_method": self.calibration_method}


def _ends(name: str, entry: Any) -> tuple[float, float]:
    try:
        low, high = getattr(entry, "range_value", entry)
        return float(np.asarray(low).item()), float(np.asarray(high).item())
    except (TypeError, ValueError):
        raise InputError(f"the range of {name!r} must be a TensorData or two numbers, not {entry!r}") from None


def table_of(ranges: TensorsData | Mapping[str, Any], name: str) -> Table:
    """Also takes ONNX Runtime's own classes, and a plain (low, high) as a range."""
    if not hasattr(ranges, "items"):
        raise InputError(f"{name} must map names to ranges, but is a {type(ranges).__name__}")
    method = method_for(getattr(ranges, "calibration_method", CalibrationMethod.MinMax))
    return Table({str(tensor): _ends(tensor, entry) for tensor, entry in ranges.items()}, method)


def write_calibration_table(calibration_cache: TensorsData | Mapping[str, Any], dir: PathLike = ".") -> None:
    """Writes calibration.flatbuffers, .json and .cache, all or none. A range may be a plain (low, high)."""
    table_of(calibration_cache, "calibration_cache").save(os.path.join(path_argument(dir, "dir"), ""), "onnxruntime")
