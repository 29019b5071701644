"""`compress_weights`."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx

import octile
from octile import Override
from octile.compat.nncf._checks import fields_of, instance, member, refuse, refuse_changed
from octile.compat.nncf._run import Keywords, Subset, run
from octile.compat.nncf._sources import Source, label_of
from octile.compat.nncf.data import Dataset
from octile.compat.nncf.errors import ValidationError
from octile.compat.nncf.parameters import BackupMode, CompressionFormat, CompressWeightsMode, SensitivityMetric
from octile.compat.nncf.quantization.advanced_parameters import (
    AdvancedCompressionParameters,
    GroupSizeFallbackMode,
    ScopedConfig,
)
from octile.compat.nncf.scopes import IgnoredScope

_EIGHT_BITS = (CompressWeightsMode.INT8_SYM, CompressWeightsMode.INT8_ASYM)
_FOUR_BITS = (CompressWeightsMode.INT4_SYM, CompressWeightsMode.INT4_ASYM)
_GROUP_SIZES = (16, 32, 64, 128, 256)
_NNCF_GROUP_SIZE = 128
_WHOLE_CHANNEL = -1


def _check_advanced(advanced: AdvancedCompressionParameters, **switches: bool | None) -> None:
    """NNCF reads an algorithm's parameters only if that is switched on."""
    if member("group_size_fallback_mode", GroupSizeFallbackMode, advanced.group_size_fallback_mode).value == "ignore":
        refuse("group_size_fallback_mode", "ignore", "Such layers get 8 bits; ignored_scope keeps them float")
    for name in (f"{algorithm}_params" for algorithm, on in switches.items() if on):
        given = getattr(advanced, name)
        advice = dict.fromkeys(fields_of(given), "octile has no such setting; leave it out")
        refuse_changed(f"advanced_parameters.{name}", given, advice)


def _tables(model: onnx.ModelProto) -> set[str]:
    matrices = {tensor.name for tensor in model.graph.initializer if len(tensor.dims) == 2}
    return {label_of(node) for node in model.graph.node if node.op_type == "Gather" and node.input[0] in matrices}


def _settled(
    data: Iterable[Any] | None, by_channel: bool, has_backup: bool, file: Path, keywords: Keywords
) -> Keywords:
    """Learns which layers octile gives 4 bits, and then names the format of every layer."""
    if "max_bits" in keywords:
        unchecked: Keywords = keywords | {"no_verify": True}
        trial = octile.quantize(file, data, **unchecked)
        precisions = {each.node: each.precision for each in trial.plan.decisions}
    else:
        precisions = {each.name: each.precision for each in octile.dry_run(file, **keywords).nodes}
    narrow, wide = ([name for name, its in precisions.items() if its == each] for each in ("weights4", "weights8"))
    settled = {name: value for name, value in keywords.items() if name != "max_bits"}
    settled["without"] = sorted({*keywords["without"], "repair"})
    settled["overrides"] = []
    if narrow:
        settled["overrides"] += [Override(narrow, precision="weights4", granularity="channel" if by_channel else None)]
    if by_channel or not narrow:
        settled["block_size"] = None
        settled["symmetric_weights"] = bool(narrow) and keywords["symmetric_weights"]
    if wide and has_backup:
        settled["overrides"] += [Override(wide, precision="weights8")]
    elif wide:
        settled["exclude"] = [*keywords["exclude"], *wide]
    return settled


def _four_bit_options(symmetric: bool, ratio: float | None, group_size: int | None) -> dict[str, Any]:
    """`ratio` becomes a budget of bits, which octile spends on the layers that lose most."""
    if group_size == _WHOLE_CHANNEL:
        group_size = min(_GROUP_SIZES)  # only to choose the layers by
    if group_size is not None and group_size not in _GROUP_SIZES:
        refuse("group_size", group_size, f"4-bit groups have one of the sizes {_GROUP_SIZES}, or -1 for a channel")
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
    scoped_configs: list[ScopedConfig] | None = None,
) -> onnx.ModelProto:
    """Stores the weights in 8 or 4 bits behind DequantizeLinear. Activations stay float."""
    source = Source(model)
    advanced = instance("advanced_parameters", AdvancedCompressionParameters, advanced_parameters)
    _check_advanced(advanced, awq=awq, gptq=gptq, scale_estimation=scale_estimation)
    if scoped_configs:
        advice = "Put octile.Override(nodes, precision='weights8') in backend_params['overrides'], or use ignored_scope"
        refuse("scoped_configs", scoped_configs, advice)
    if lora_correction:
        refuse("lora_correction", True, "With a dataset, gptq=True also makes up for rounding errors")
    if member("compression_format", CompressionFormat, compression_format) is not CompressionFormat.DQ:
        refuse("compression_format", compression_format, "Use CompressionFormat.DQ")
    backup = BackupMode.INT8_ASYM if backup_mode is None else member("backup_mode", BackupMode, backup_mode)
    if backup not in (BackupMode.NONE, BackupMode.INT8_SYM, BackupMode.INT8_ASYM):
        refuse("backup_mode", backup_mode, "The other layers get 8-bit integers, or stay float with BackupMode.NONE")
    if sensitivity_metric is not None and ratio not in (None, 1):  # otherwise NNCF ranks no layers
        metric = member("sensitivity_metric", SensitivityMetric, sensitivity_metric)
        if dataset is not None or metric is not SensitivityMetric.WEIGHT_QUANTIZATION_ERROR:
            refuse("sensitivity_metric", metric, "With a dataset, octile measures each layer's harm; leave it out")

    mode = member("mode", CompressWeightsMode, mode)
    skipped = _skipped_steps(dataset is not None, awq, gptq)
    excluded = source.excluded(instance("ignored_scope", IgnoredScope, ignored_scope))
    by_channel, has_backup = group_size == _WHOLE_CHANNEL, backup is not BackupMode.NONE
    settles = mode in _FOUR_BITS and (by_channel or not has_backup)
    if mode in _FOUR_BITS:
        share = 1 if (all_layers or settles) and ratio is None else ratio
        options = _four_bit_options(mode is CompressWeightsMode.INT4_SYM, share, group_size)
        skipped += options.pop("without", []) + (["ranges"] if scale_estimation is False else [])
        if all_layers and (tables := _tables(model).difference(excluded)):
            options["overrides"] = Override(sorted(tables), precision="weights4")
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
    options |= {"without": skipped, "exclude": excluded}
    data: Iterable[Any] | None = None if dataset is None else Subset("dataset", dataset, subset_size)
    if settles and data is not None and "max_bits" in options:
        data = list(iter(data))  # it is read twice
    revise = functools.partial(_settled, data, by_channel, has_backup) if settles else None
    return run(model, data, options, advanced.backend_params, revise)
