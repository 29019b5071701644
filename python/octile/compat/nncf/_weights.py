"""`compress_weights`."""

from __future__ import annotations

from typing import Any

import onnx

from octile import OpType, Override
from octile.compat.nncf._run import Subset, check_model, fields_of, instance, member, refuse, refuse_changed, run
from octile.compat.nncf.data import Dataset
from octile.compat.nncf.errors import ValidationError
from octile.compat.nncf.parameters import BackupMode, CompressionFormat, CompressWeightsMode, SensitivityMetric
from octile.compat.nncf.quantization.advanced_parameters import AdvancedCompressionParameters, GroupSizeFallbackMode
from octile.compat.nncf.scopes import IgnoredScope, excluded_nodes

_EIGHT_BITS = (CompressWeightsMode.INT8_SYM, CompressWeightsMode.INT8_ASYM)
_FOUR_BITS = (CompressWeightsMode.INT4_SYM, CompressWeightsMode.INT4_ASYM)
_GROUP_SIZES = (16, 32, 64, 128, 256)
_NNCF_GROUP_SIZE = 128


def _check_advanced(advanced: AdvancedCompressionParameters) -> None:
    if member("group_size_fallback_mode", GroupSizeFallbackMode, advanced.group_size_fallback_mode).value == "ignore":
        refuse("group_size_fallback_mode", "ignore", "Such layers get 8 bits; ignored_scope keeps them float")
    fixed = [name for name in fields_of(advanced) if name not in ("group_size_fallback_mode", "backend_params")]
    refuse_changed("advanced_parameters", advanced, dict.fromkeys(fixed, "octile has no such setting; leave it out"))


def _has_table(model: onnx.ModelProto) -> bool:
    matrices = {tensor.name for tensor in model.graph.initializer if len(tensor.dims) == 2}
    return any(node.op_type == "Gather" and node.input[0] in matrices for node in model.graph.node)


def _four_bit_options(symmetric: bool, ratio: float | None, group_size: int | None) -> dict[str, Any]:
    """`ratio` becomes a budget of bits, which octile spends on the layers that lose most."""
    if group_size is not None and group_size not in _GROUP_SIZES:
        refuse("group_size", group_size, f"4-bit groups have one of the sizes {_GROUP_SIZES}")
    options: dict[str, Any] = {"mode": "weights4", "symmetric_weights": symmetric, "block_size": group_size}
    if ratio is None:
        return options
    if not 0 <= ratio <= 1:
        raise ValidationError(f"ratio must be from 0 to 1, not {ratio}")
    if ratio == 1:
        return options | {"without": ["repair"]}
    block = group_size or _NNCF_GROUP_SIZE
    narrow, wide = (bits + (32 + (0 if symmetric else bits)) / block for bits in (4, 8))
    return options | {"block_size": block, "max_bits": ratio * narrow + (1 - ratio) * wide}


def _skipped_steps(has_data: bool, awq: bool | None, gptq: bool | None) -> list[str]:
    """With data, both run unless they are turned off."""
    steps = (("awq", awq, "equalisation"), ("gptq", gptq, "rounding"))
    for name, wanted, _ in steps:
        if wanted and not has_data:
            refuse(name, "True without a dataset", "Give one, or leave it out")
    return [step for _, wanted, step in steps if has_data and wanted is False]


def compress_weights(
    model: onnx.ModelProto,
    *,
    mode: CompressWeightsMode = CompressWeightsMode.INT8_ASYM,
    ratio: float | None = None,
    group_size: int | None = None,
    ignored_scope: IgnoredScope | None = None,
    all_layers: bool | None = None,
    dataset: Dataset | None = None,
    sensitivity_metric: SensitivityMetric | None = None,
    subset_size: int = 128,
    awq: bool | None = None,
    scale_estimation: bool | None = None,
    gptq: bool | None = None,
    lora_correction: bool | None = None,
    backup_mode: BackupMode | None = None,
    compression_format: CompressionFormat = CompressionFormat.DQ,
    advanced_parameters: AdvancedCompressionParameters | None = None,
) -> onnx.ModelProto:
    """Stores the weights in 8 or 4 bits behind DequantizeLinear. Activations stay float."""
    check_model(model)
    advanced = instance("advanced_parameters", AdvancedCompressionParameters, advanced_parameters)
    _check_advanced(advanced)
    if lora_correction:
        refuse("lora_correction", True, "With a dataset, gptq=True also makes up for rounding errors")
    if member("compression_format", CompressionFormat, compression_format) is not CompressionFormat.DQ:
        refuse("compression_format", compression_format, "Use CompressionFormat.DQ")
    if backup_mode is not None and not member("backup_mode", BackupMode, backup_mode).value.startswith("int8"):
        refuse("backup_mode", backup_mode, "The other layers get 8 bits; ignored_scope keeps layers float")
    if sensitivity_metric is not None:
        metric = member("sensitivity_metric", SensitivityMetric, sensitivity_metric)
        if dataset is not None or metric is not SensitivityMetric.WEIGHT_QUANTIZATION_ERROR:
            refuse("sensitivity_metric", metric, "With a dataset, octile measures each layer's harm; leave it out")

    mode = member("mode", CompressWeightsMode, mode)
    skipped = _skipped_steps(dataset is not None, awq, gptq)
    if mode in _FOUR_BITS:
        share = 1 if all_layers and ratio is None else ratio
        options = _four_bit_options(mode is CompressWeightsMode.INT4_SYM, share, group_size)
        skipped += options.pop("without", []) + (["ranges"] if scale_estimation is False else [])
        if all_layers and _has_table(model):
            options["overrides"] = Override(OpType("Gather"), precision="weights4")
    elif mode in _EIGHT_BITS:
        for name, value, neutral in (
            ("ratio", ratio, 1),
            ("group_size", group_size, -1),
            ("scale_estimation", scale_estimation, False),
        ):
            if value not in (None, neutral):
                refuse(name, value, f"It is for the 4-bit modes, not {mode}")
        options = {"mode": "weights8"}
    else:
        refuse("mode", mode, "Use INT4_SYM, INT4_ASYM, INT8_SYM or INT8_ASYM")
    options |= {"without": skipped, "exclude": excluded_nodes(ignored_scope, model)}
    data = None if dataset is None else Subset("dataset", dataset, subset_size)
    return run(model, data, options, advanced.backend_params)
