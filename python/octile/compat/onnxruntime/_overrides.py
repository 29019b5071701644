"""`TensorQuantOverrides` as octile's overrides."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from octile._scopes import Override
from octile.compat.onnxruntime._checks import member, refuse
from octile.compat.onnxruntime._request import Request
from octile.compat.onnxruntime.quant_utils import QuantType

_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


def _refuse(tensor: str, settings: object, remedy: str) -> NoReturn:
    refuse(f"extra_options['TensorQuantOverrides'][{tensor!r}]", settings, remedy)


def _for_weight(request: Request, tensor: str, settings: dict[str, Any]) -> list[Override]:
    """In ONNX Runtime, a weight with an override has a scale for each channel only if that names an axis."""
    if settings.keys() - {"axis", "symmetric"}:
        _refuse(tensor, settings, "a weight takes only an axis; octile fits its scales")
    readers = [node for node in request.nodes.all if node.op in _LAYERS and tensor in node.inputs[1:2]]
    if not (labels := [node.label for node in readers if request.covers(node.label)]):
        return []
    return [Override(labels, granularity="channel" if "axis" in settings else "tensor")]


def _for_activation(request: Request, tensor: str, settings: dict[str, Any], kind: QuantType) -> list[Override]:
    if settings.keys() == {"scale", "zero_point"}:
        codes = np.iinfo(kind.name[1:].lower())
        scale, zero_point = (np.asarray(settings[key]).item() for key in ("scale", "zero_point"))
        settings = {"rmin": (codes.min - zero_point) * scale, "rmax": (codes.max - zero_point) * scale}
    symmetric = request.target["activations"]["symmetric"]
    if settings.pop("symmetric", symmetric) != symmetric or settings.keys() not in (set(), {"rmin", "rmax"}):
        _refuse(tensor, settings, "give rmin with rmax, or scale with zero_point")
    return [Override(f"tensor:{tensor}", range=(float(settings["rmin"]), float(settings["rmax"])))] if settings else []


def read_overrides(request: Request, activation_type: QuantType, weight_type: QuantType) -> list[Override]:
    overrides = []
    for tensor, entries in request.extra.take("TensorQuantOverrides", {}).items():
        if not (isinstance(entries, list | tuple) and len(entries) == 1 and isinstance(entries[0], dict)):
            _refuse(tensor, entries, "give a list of one dict")
        settings = {key: value for key, value in entries[0].items() if value is not None}
        is_weight = tensor in request.nodes.weight_ranks
        usual = weight_type if is_weight else activation_type
        if member(QuantType, settings.pop("quant_type", usual), "quant_type") != usual:
            _refuse(tensor, entries, "one call has one type; for mixed precision, use octile.Override")
        if is_weight:
            overrides += _for_weight(request, tensor, settings)
        else:
            overrides += _for_activation(request, tensor, settings, activation_type)
    return overrides
