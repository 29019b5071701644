"""AdvancedQuantizationParameters as octile's keywords."""

from __future__ import annotations

from typing import Any

from octile.compat.nncf._checks import fields_of, instance, member, refuse, refuse_changed
from octile.compat.nncf.quantization.advanced_parameters import (
    AdvancedBiasCorrectionParameters,
    AdvancedQuantizationParameters,
    AdvancedSmoothQuantParameters,
    OverflowFix,
    QuantizationParameters,
    QuantizationScheme,
)
from octile.compat.nncf.quantization.range_estimator import (
    AggregatorType,
    RangeEstimatorParameters,
    RangeEstimatorParametersSet,
    StatisticsType,
)

_WITHOUT_EQUIVALENT = {
    "quantize_outputs": "Outputs stay float; octile.quantize(target='npu', integer_io=True) makes them integer",
    "quantizer_propagation_rule": "The target decides where quantizers go; leave it out",
}


def _scheme(name: str, given: QuantizationParameters) -> QuantizationScheme | None:
    return None if given.mode is None else member(f"{name}.mode", QuantizationScheme, given.mode)


def _activations(parameters: object) -> dict[str, Any]:
    name = "activations_quantization_params"
    given = instance(name, QuantizationParameters, parameters)
    if given.num_bits not in (None, 8):
        refuse(f"{name}.num_bits", given.num_bits, "octile.quantize(activations='int16') gives 16 on ONNX Runtime")
    for field in ("signedness_to_force", "per_channel", "narrow_range"):
        if getattr(given, field):
            refuse(f"{name}.{field}", True, "Activations are uint8, with one scale for a tensor; leave it out")
    scheme = _scheme(name, given)
    return {} if scheme is None else {"symmetric_activations": scheme is QuantizationScheme.SYMMETRIC}


def _weights(parameters: object) -> dict[str, Any]:
    name = "weights_quantization_params"
    given = instance(name, QuantizationParameters, parameters)
    if given.num_bits not in (None, 8):
        refuse(f"{name}.num_bits", given.num_bits, "compress_weights gives 4-bit weights")
    advice = "Weights are signed and symmetric about zero; leave it out"
    if _scheme(name, given) is QuantizationScheme.ASYMMETRIC:
        refuse(f"{name}.mode", given.mode, advice)
    for field in ("signedness_to_force", "narrow_range"):
        if getattr(given, field) is False:
            refuse(f"{name}.{field}", False, advice)
    return {"per_tensor_weights": given.per_channel is False}


def _is_quantile(estimator: RangeEstimatorParameters) -> bool:
    return all(
        end.statistics_type is StatisticsType.QUANTILE
        and end.aggregator_type in (None, AggregatorType.MEAN)
        and end.clipping_value is None
        and end.quantile_outlier_prob == estimator.max.quantile_outlier_prob
        for end in (estimator.min, estimator.max)
    )


def _range_method(parameters: object) -> dict[str, Any]:
    name = "activations_range_estimator_params"
    estimator = instance(name, RangeEstimatorParameters, parameters)
    if estimator == RangeEstimatorParameters():
        return {}
    if estimator == RangeEstimatorParametersSet.MINMAX:
        return {"method": "minmax"}
    if estimator == RangeEstimatorParametersSet.HISTOGRAM:
        return {"method": "mse"}
    if not _is_quantile(estimator):
        refuse(name, estimator, "Leave it out, or use MINMAX, MEAN_QUANTILE or HISTOGRAM")
    return {"method": "percentile", "percentile": 100 * (1 - 2 * estimator.max.quantile_outlier_prob)}


def _smooths(advanced: AdvancedQuantizationParameters) -> bool:
    """A negative alpha turns SmoothQuant off."""
    alphas = instance("smooth_quant_alphas", AdvancedSmoothQuantParameters, advanced.smooth_quant_alphas)
    advice = "octile chooses how strongly to equalise; leave it out, or turn that off with negative alphas"
    if advanced.smooth_quant_alpha is not None:
        if advanced.smooth_quant_alpha >= 0:
            refuse("smooth_quant_alpha", advanced.smooth_quant_alpha, advice)
        return False
    if alphas.convolution < 0 and alphas.matmul < 0:
        return False
    refuse_changed("smooth_quant_alphas", alphas, dict.fromkeys(fields_of(alphas), advice))
    return True


def advanced_options(advanced: AdvancedQuantizationParameters) -> dict[str, Any]:
    refuse_changed("advanced_parameters", advanced, _WITHOUT_EQUIVALENT)
    bias = instance("bias_correction_params", AdvancedBiasCorrectionParameters, advanced.bias_correction_params)
    advice = "octile decides which biases to correct; leave it out, or set disable_bias_correction"
    refuse_changed("bias_correction_params", bias, dict.fromkeys(fields_of(bias), advice))
    if advanced.weights_range_estimator_params not in (RangeEstimatorParameters(), RangeEstimatorParametersSet.MINMAX):
        refuse("weights_range_estimator_params", advanced.weights_range_estimator_params, "Leave it out, or use MINMAX")

    options = {
        **_activations(advanced.activations_quantization_params),
        **_weights(advanced.weights_quantization_params),
        **_range_method(advanced.activations_range_estimator_params),
        "without": ["bias_correction"] if advanced.disable_bias_correction else [],
    }
    if not _smooths(advanced):
        if not advanced.disable_channel_alignment:
            refuse("disable_channel_alignment", False, "It is one step with SmoothQuant here; keep both or neither")
        options["without"].append("equalisation")
    if advanced.overflow_fix is not None:
        fix = member("overflow_fix", OverflowFix, advanced.overflow_fix)
        options["full_range_weights"] = fix is OverflowFix.DISABLE
    return options
