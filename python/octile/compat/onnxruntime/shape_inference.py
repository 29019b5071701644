"""`quant_pre_process`, for scripts that call it. octile folds and infers what it needs when it quantizes."""

from __future__ import annotations

from pathlib import PurePath
from typing import Any

from octile._arguments import Model
from octile._errors import InputError
from octile._options import PathLike
from octile.compat.onnxruntime import _models
from octile.compat.onnxruntime._checks import refuse


def quant_pre_process(
    input_model: Model | None = None,
    output_model_path: PathLike | None = None,
    skip_optimization: bool = False,
    skip_onnx_shape: bool = False,
    skip_symbolic_shape: bool = False,
    auto_merge: bool = False,
    int_max: int = 2**31 - 1,
    guess_output_rank: bool = False,
    verbose: int = 0,
    save_as_external_data: bool = False,
    all_tensors_to_one_file: bool = False,
    external_data_location: str | None = None,
    external_data_size_threshold: int = 1024,
    **deprecated_kwargs: Any,
) -> None:
    """Writes the model as it is, so every step that can be skipped is, and the nodes keep their names."""
    if input_model is None:
        input_model = deprecated_kwargs.pop("input_model_path", None)
    for name, value in deprecated_kwargs.items():
        if value:
            refuse(name, value, "quant_pre_process has no such argument")
    if input_model is None or output_model_path is None:
        raise InputError("quant_pre_process needs input_model and output_model_path")
    location = PurePath(external_data_location or "")
    if location.is_absolute() or ".." in location.parts:
        refuse("external_data_location", location, "give a path within the model's folder")

    output = _models.check_output(output_model_path, "output_model_path")
    placing = {"all_tensors_to_one_file": all_tensors_to_one_file, "size_threshold": external_data_size_threshold}
    _models.save_proto(_models.load(input_model), output, save_as_external_data, external_data_location, **placing)
