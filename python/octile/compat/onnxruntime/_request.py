"""Turns the quantizing calls' arguments into octile's options and a target."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from octile._arguments import Model
from octile._data import Data
from octile._errors import InputError
from octile._quantize import Result, quantize
from octile._scopes import OpType, Override
from octile.compat.onnxruntime import _models
from octile.compat.onnxruntime._checks import ExtraOptions, member, names, refuse
from octile.compat.onnxruntime.calibrate import NO_AVERAGES
from octile.compat.onnxruntime.quant_utils import QuantType

_PLACEMENT = "the target decides where quantizers go. For TensorRT, call octile.quantize(target='tensorrt')"
_EQUALISATION = "octile's equalisation picks its own strength and folding; leave it out"


def _scope_options(
    model: Model, op_types: Iterable[str] | None, to_quantize: Iterable[str] | None, to_exclude: Iterable[str] | None
) -> dict[str, Any]:
    """A node must pass all three lists. The model need not have every operator that is listed."""
    types, wanted, unwanted = set(names(op_types)), names(to_quantize), set(names(to_exclude))
    options: dict[str, Any] = {"exclude": sorted(unwanted)}
    include: list[Any] = [name for name in wanted if name not in unwanted]
    if types:
        nodes = _models.nodes_of(_models.load(model, weights=False))
        others = {node.name for node in nodes if node.op_type not in types}
        present = types & {node.op_type for node in nodes if node.name not in unwanted}
        include = [name for name in include if name not in others] if wanted else [*map(OpType, sorted(present))]
    if types or wanted:
        if not include:
            raise InputError("op_types_to_quantize, nodes_to_quantize and nodes_to_exclude leave no node of the model")
        options["include"] = include
    return options


class Request:
    """`target` holds what differs from the built-in `onnxruntime` target."""

    def __init__(self, model: Model, extra_options: Mapping[str, Any] | None) -> None:
        self.model = model
        self.extra = ExtraOptions(extra_options)
        self.options: dict[str, Any] = {}
        self.target: dict[str, Any] = {}
        self.edits: list[_models.Edit] = []
        self.own_options: dict[str, Any] = dict(self.extra.take("octile", {}))

    def set_scope(self, *lists: Iterable[str] | None) -> None:
        self.options |= _scope_options(self.model, *lists)
        self.options["quantize_all"] = "include" in self.options

    def set_weights(self, weight_type: object, per_channel: bool, reduce_range: bool) -> None:
        kind = member(QuantType, weight_type, "weight_type")
        if kind not in (QuantType.QInt8, QuantType.QUInt8):
            refuse("weight_type", kind, "use QInt8; for 4 bits, MatMulNBitsQuantizer; for FP8, octile.quantize")
        if kind == QuantType.QUInt8:
            self.edits.append(_models.make_weights_unsigned)
        limit = 64 if reduce_range else 127
        granularity = "channel" if per_channel else "tensor"
        self.target["weights"] = {"granularity": granularity, "limit": limit, "depthwise_limit": limit}
        self.extra.only("WeightSymmetric", True, "weights are always symmetric, which runs faster; leave it out")

    def set_activations(self, activation_type: object) -> None:
        kind = member(QuantType, activation_type, "activation_type")
        if kind.name not in ("QInt8", "QUInt8", "QInt16", "QUInt16"):
            refuse(
                "activation_type", kind, "use 8 or 16 bits, or octile.quantize(target='tensorrt', activations='fp8')"
            )
        if kind == QuantType.QInt8 and _models.make_weights_unsigned in self.edits:
            refuse("weight_type", "QUInt8", "ONNX Runtime has no such kernel for QInt8 activations. Use QInt8")
        wide = kind.name.endswith("16")
        symmetric = any([self.extra.take("ActivationSymmetric"), self.extra.take("CalibTensorRangeSymmetric")])
        self.target["activations"] = {"wide_type" if wide else "type": kind.name[1:].lower(), "symmetric": symmetric}
        self.options["activations"] = "int16" if wide else "int8"
        if least := self.extra.take("MinimumRealRange"):
            self.target["least_scale"] = float(least) / (65535 if wide else 255)

    def read_static_extras(self) -> None:
        extra = self.extra
        self.target["bias"] = "int32" if extra.take("QuantizeBias", True) else "float"
        self.target["absorbs_clips"] = not extra.take("QDQKeepRemovableActivations")
        self.options["percentile"] = extra.take("CalibPercentile")
        self.options["overrides"] = [_range_override(*each) for each in extra.take("TensorQuantOverrides", {}).items()]
        if not extra.take("SmoothQuant", True):
            self.options["without"] = ["equalisation"]
        extra.take("CalibMaxIntermediateOutputs")  # none is held, so any bound is met
        extra.only("CalibMovingAverage", False, NO_AVERAGES)
        extra.only("CalibMovingAverageConstant", 0.01, NO_AVERAGES)
        extra.only("SmoothQuantAlpha", 0.5, _EQUALISATION)
        extra.only("SmoothQuantFolding", True, _EQUALISATION)
        extra.only("UseQDQContribOps", False, "octile raises the opset to one with 16-bit types; leave it out")
        extra.only("QDQDisableWeightAdjustForInt32Bias", False, "a bias would overflow; leave it out")
        extra.only("QDQOpTypePerChannelSupportToAxis", None, "the axis is always the output channels'; leave it out")
        for name in ("AddQDQPairToWeight", "DedicatedQDQPair", "OpTypesToExcludeOutputQuantization"):
            extra.only(name, None, _PLACEMENT)

    def read_common_extras(self) -> None:
        """Comes last, and refuses the options that nothing took."""
        extra = self.extra
        if extra.take("MatMulConstBOnly"):
            self.target["operators"] = {"MatMul": {"two_activations": False}}
        if not extra.take("EnableSubgraph", True) and [*_models.graphs_of(_models.load(self.model, False))][1:]:
            refuse("extra_options['EnableSubgraph']", False, "list the bodies' nodes in nodes_to_exclude")
        extra.only("DefaultTensorType", 1, "octile infers types itself; leave it out")
        extra.only("ActivationSymmetric", False, "ranges that are found at run time are asymmetric; leave it out")
        extra.only("ActivationRestrictedAsymmetric", False, "the nearest is ActivationSymmetric")
        for name in ("ForceQuantizeNoInputCheck", "extra.Sigmoid.nnapi"):
            extra.only(name, False, "for a fully integer graph, call octile.quantize(target='npu')")
        extra.finish()

    def run(self, data: Data | None) -> Result:
        with tempfile.TemporaryDirectory(prefix="octile-") as folder:
            target = Path(folder, "onnxruntime.json")
            target.write_text(json.dumps({"based_on": "onnxruntime", **self.target}))
            options: dict[str, Any] = {"target": target, **self.options, **self.own_options}
            return quantize(self.model, data, **options)


def _range_override(tensor: str, settings: Any) -> Override:
    if not (isinstance(settings, list | tuple) and len(settings) == 1 and set(settings[0]) == {"rmin", "rmax"}):
        remedy = "give one rmin and rmax, or use octile.Override for another precision"
        refuse(f"extra_options['TensorQuantOverrides'][{tensor!r}]", settings, remedy)
    return Override(f"tensor:{tensor}", range=(float(settings[0]["rmin"]), float(settings[0]["rmax"])))
