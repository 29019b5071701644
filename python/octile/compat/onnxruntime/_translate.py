"""Turns the arguments of static and dynamic quantization into a request."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from octile._arguments import Model
from octile.compat.onnxruntime import _edits
from octile.compat.onnxruntime._checks import member, names, refuse
from octile.compat.onnxruntime._overrides import read_overrides
from octile.compat.onnxruntime._request import Request
from octile.compat.onnxruntime.calibrate import NO_AVERAGES
from octile.compat.onnxruntime.quant_utils import QuantFormat, QuantType, method_for

_EQUALISATION = "octile's equalisation picks its own strength and folding; leave it out"
_OUTPUT_CHANNEL_AXES = {"Conv": 0, "ConvTranspose": 1, "MatMul": 1}
# ONNX Runtime reads each of these groups only in one kind of call.
_FOR_CALIBRATION = (
    "CalibMaxIntermediateOutputs",
    "CalibMovingAverage",
    "CalibMovingAverageConstant",
    "CalibPercentile",
    "CalibStridedMinMax",
    "CalibTensorRangeSymmetric",
    "SmoothQuant",
    "SmoothQuantAlpha",
    "SmoothQuantFolding",
)
_FOR_QDQ = (
    "AddQDQPairToWeight",
    "DedicatedQDQPair",
    "OpTypesToExcludeOutputQuantization",
    "QDQDisableWeightAdjustForInt32Bias",
    "QDQKeepRemovableActivations",
    "QDQOpTypePerChannelSupportToAxis",
    "UseQDQContribOps",
)
_WITHOUT_EFFECT = (
    "DefaultTensorType",  # octile infers types itself
    "ForceQuantizeNoInputCheck",  # it concerns operators that only move values
    "ForceSymmetric",  # Optimum passes it, and ONNX Runtime never reads it
    "WeightSymmetric",  # False allows another zero point, and the middle one runs fastest
)


@dataclass
class Arguments:
    """What every quantizing call and class takes."""

    model: Model
    weight_type: object
    per_channel: bool
    reduce_range: bool
    op_types_to_quantize: Sequence[str] | None
    nodes_to_quantize: Sequence[str] | None
    nodes_to_exclude: Sequence[str] | None
    extra_options: Mapping[str, Any] | None


def _listed_operators(given: Sequence[str] | None, dynamic: bool) -> tuple[set[str], bool]:
    """The operators, with none for all, and whether the caller picked them or passed one of ONNX Runtime's lists."""
    if not (types := set(names(given))):
        return types, False
    from octile.compat.onnxruntime.registry import IntegerOpsRegistry, QDQRegistry, QLinearOpsRegistry

    if types >= (set(IntegerOpsRegistry) if dynamic else {*QDQRegistry, *QLinearOpsRegistry}):
        return set(), False
    if dynamic and "MatMul" in types:
        types.add("Gemm")  # which ONNX Runtime first turns into a MatMul
    return types, types not in (set(QDQRegistry), set(QLinearOpsRegistry))


def _set_scope(request: Request, arguments: Arguments) -> None:
    """A node must pass all three lists."""
    types, picked = _listed_operators(arguments.op_types_to_quantize, request.options["mode"] == "dynamic")
    wanted, unwanted = names(arguments.nodes_to_quantize), names(arguments.nodes_to_exclude)
    excluded = request.nodes.named(unwanted, "nodes_to_exclude") if unwanted else set()
    if not request.extra.take("EnableSubgraph", True):
        excluded |= {node.label for node in request.nodes.all if node.in_body}
    request.options["exclude"] = sorted(excluded)
    if types or wanted:
        chosen = request.nodes.matching(types) if types else {node.label for node in request.nodes.all}
        if wanted:
            chosen &= request.nodes.named(wanted, "nodes_to_quantize")
        request.keep_to(chosen - excluded, forced=picked or bool(wanted))


def _start(arguments: Arguments, mode: str) -> Request:
    request = Request(arguments.model, arguments.extra_options)
    request.options["mode"] = mode
    kind = member(QuantType, arguments.weight_type, "weight_type")
    if kind not in (QuantType.QInt8, QuantType.QUInt8):
        refuse("weight_type", kind, "use QInt8; for 4 bits, MatMulNBitsQuantizer; for FP8, octile.quantize")
    if kind == QuantType.QUInt8:
        request.edits.append(_edits.make_weights_unsigned)
    limit = 64 if arguments.reduce_range else 127
    granularity = "channel" if arguments.per_channel else "tensor"
    request.target["weights"] = {"granularity": granularity, "limit": limit, "depthwise_limit": limit}
    _set_scope(request, arguments)
    if request.extra.take("MatMulConstBOnly"):
        request.target["operators"]["MatMul"] = {"two_activations": False}
    return request


def _finish(request: Request, steps: int) -> Request:
    """Refuses the options that nothing took. A range of the activations' type has `steps` steps."""
    if least := request.extra.take("MinimumRealRange"):
        request.target["least_scale"] = float(least) / steps
    request.extra.only("extra.Sigmoid.nnapi", False, "give the Sigmoids' outputs a range in TensorQuantOverrides")
    request.extra.ignore(*_FOR_CALIBRATION, *_FOR_QDQ, *_WITHOUT_EFFECT)
    request.extra.finish()
    return request


def _set_activations(request: Request, kind: QuantType) -> None:
    if kind.name not in ("QInt8", "QUInt8", "QInt16", "QUInt16"):
        refuse("activation_type", kind, "use 8 or 16 bits, or octile.quantize(target='tensorrt', activations='fp8')")
    if kind == QuantType.QInt8 and _edits.make_weights_unsigned in request.edits:
        refuse("weight_type", "QUInt8", "ONNX Runtime has no such kernel for QInt8 activations. Use QInt8")
    wide = kind.name.endswith("16")
    request.options["activations"] = "int16" if wide else "int8"
    activations = request.target["activations"]
    activations["wide_type" if wide else "type"] = kind.name[1:].lower()
    centred = bool(request.extra.take("ActivationSymmetric"))
    restricted = bool(request.extra.take("ActivationRestrictedAsymmetric")) and kind == QuantType.QUInt8
    activations |= {"symmetric": centred or restricted, "always_centred": centred}


def _set_calibration(request: Request, calibrate_method: object) -> None:
    extra, activations = request.extra, request.target["activations"]
    method = request.options["method"] = method_for(calibrate_method)
    if method == "percentile":
        request.options["percentile"] = extra.take("CalibPercentile")
        activations["clips_evenly"] = bool(extra.take("CalibTensorRangeSymmetric", True))
    if method == "minmax":
        extra.only("CalibMovingAverage", False, NO_AVERAGES)
        if extra.take("CalibTensorRangeSymmetric"):
            activations |= {"symmetric": True, "always_centred": True}
    if (smooths := extra.take("SmoothQuant")) is None:
        return
    if smooths:
        extra.only("SmoothQuantAlpha", 0.5, _EQUALISATION)
        extra.only("SmoothQuantFolding", True, _EQUALISATION)
    else:
        request.options["without"] = ["equalisation"]


def _set_pairs(request: Request, per_channel: bool) -> None:
    extra = request.extra
    request.target["absorbs_clips"] = not extra.take("QDQKeepRemovableActivations")
    extra.only("QDQDisableWeightAdjustForInt32Bias", False, "a bias would overflow; leave it out")
    for op, axis in extra.take("QDQOpTypePerChannelSupportToAxis", {}).items():
        if per_channel and _OUTPUT_CHANNEL_AXES.get(op, axis) != axis:
            refuse(f"QDQOpTypePerChannelSupportToAxis[{op!r}]", axis, "scales run along the output channels")
    # Any other operator's output has a quantizer only if an integer node reads it.
    for op in {"Conv", "Gemm"}.intersection(names(extra.take("OpTypesToExcludeOutputQuantization"))):
        request.target["operators"][op] = {"ending": "float"}
    if extra.take("AddQDQPairToWeight"):
        request.edits.append(_edits.add_pairs_to_weights)
    if extra.take("DedicatedQDQPair"):
        request.edits.append(_edits.dedicate_pairs)
        # It is meant for TensorRT, so the CPU's kernels must not shape the graph.
        request.target |= {"runtime": "other", "rewrites_eagerly": False, "rewrites": []}
        request.options["quantize_all"] = True
    if extra.take("UseQDQContribOps"):
        request.edits.append(_edits.use_contrib_operators)


def static_request(
    arguments: Arguments, activation_type: object, quant_format: object, calibrate_method: object | None
) -> Request:
    """Without a method, the caller supplies the ranges."""
    request = _start(arguments, "static")
    form = member(QuantFormat, quant_format, "quant_format")
    request.options["format"] = form.name.lower()
    kind = member(QuantType, activation_type, "activation_type")
    _set_activations(request, kind)
    if calibrate_method is not None:
        _set_calibration(request, calibrate_method)
    if form == QuantFormat.QDQ:
        _set_pairs(request, arguments.per_channel)
    request.target["bias"] = "int32" if request.extra.take("QuantizeBias", True) else "float"
    weight_type = member(QuantType, arguments.weight_type, "weight_type")
    request.options["overrides"] = read_overrides(request, kind, weight_type)
    return _finish(request, 65535 if request.options["activations"] == "int16" else 255)


def dynamic_request(arguments: Arguments) -> Request:
    request = _start(arguments, "dynamic")
    # DynamicQuantizeLinear has one form, and biases stay float.
    request.extra.ignore("ActivationSymmetric", "ActivationRestrictedAsymmetric", "QuantizeBias")
    return _finish(request, 255)
