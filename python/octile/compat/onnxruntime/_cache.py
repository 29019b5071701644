"""Ranges in the JSON file that ONNX Runtime keeps them in."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from octile._arguments import path_argument
from octile._errors import InputError
from octile._options import PathLike
from octile.compat.onnxruntime.quant_utils import CalibrationMethod, TensorsData


def _array_form(value: Any) -> dict[str, object]:
    array = np.asarray(value, np.float32)
    return {"data": array.tolist(), "dtype": "float32", "CLS": "numpy.array"}


def save_tensors_data(tensors_data: TensorsData, path: PathLike, *, smooth_quant: bool = False) -> None:
    """Writes it atomically, and makes its folder."""
    data = {
        name: {"lowest": _array_form(entry.lowest), "highest": _array_form(entry.highest), "CLS": "TensorData"}
        for name, entry in tensors_data.items()
    }
    method = {"CLS": "CalibrationMethod", "value": f"CalibrationMethod.{tensors_data.calibration_method.name}"}
    content = {"CLS": "TensorsData", "data": data, "calibration_method": method, "smooth_quant": smooth_quant}
    output = Path(path_argument(path, "the cache"))
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".octile-") as folder:
        Path(folder, output.name).write_text(json.dumps(content), encoding="utf-8")
        os.replace(Path(folder, output.name), output)


def _array(form: Any) -> Any:
    return np.array(form["data"] if isinstance(form, Mapping) else form, np.float32)


def read_cache(path: PathLike) -> tuple[TensorsData, bool]:
    """The ranges, and whether they are those of a model that ONNX Runtime's SmoothQuant had changed."""
    file = Path(path_argument(path, "the cache"))
    try:
        content = json.loads(file.read_bytes())
        method = CalibrationMethod[content["calibration_method"]["value"].rpartition(".")[2]]
        ranges = {name: (_array(each["lowest"]), _array(each["highest"])) for name, each in content["data"].items()}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{str(file)!r} is no calibration cache ({error!r}); delete it and calibrate again") from None
    return TensorsData(method, ranges), bool(content.get("smooth_quant"))


def load_tensors_data(path: PathLike) -> TensorsData:
    return read_cache(path)[0]
