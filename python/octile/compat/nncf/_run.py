"""Hands the model and the data to octile, and takes the result back."""

from __future__ import annotations

import itertools
import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import onnx

import octile
from octile.compat.nncf._checks import check_dataset, refuse
from octile.compat.nncf._log import nncf_logger
from octile.compat.nncf.data import Dataset
from octile.compat.nncf.errors import ValidationError
from octile.compat.nncf.onnx.quantization.backend_parameters import BackendParameters

Keywords = dict[str, Any]


class Subset:
    """The first items of a dataset, each a feed."""

    def __init__(
        self, name: str, dataset: Dataset, size: int, to_feeds: Callable[[Iterator[Any]], Iterator[Any]] = iter
    ) -> None:
        check_dataset(name, dataset)
        if not hasattr(size, "__index__") or size < 1:
            raise ValidationError(f"subset_size must be a whole number of at least 1, not {size!r}")
        self._dataset = dataset
        self._size = int(size)
        self._to_feeds = to_feeds

    def __iter__(self) -> Iterator[Any]:
        return self._to_feeds(itertools.islice(self._dataset.get_inference_data(), self._size))

    def __len__(self) -> int:
        if (length := self._dataset.get_length()) is None:
            raise TypeError("the dataset has no length")
        return min(length, self._size)


def _write(model: onnx.ModelProto, path: Path, external_data_dir: str | None) -> None:
    """octile maps a file's weights, where it would have to copy those of a serialised model."""
    external = [tensor for tensor in model.graph.initializer if tensor.data_location == tensor.EXTERNAL]
    folder = Path(external_data_dir or "")  # NNCF too looks in the working folder
    if external and not (file := folder / onnx.external_data_helper.ExternalDataInfo(external[0]).location).is_file():
        raise ValidationError(
            f"the weight {external[0].name!r} is in an external file, but there is no {str(file)!r}. Load the model "
            "with its data, or name the folder as backend_params['external_data_dir']"
        )
    if not external and _fits_in_one_file(model):
        path.write_bytes(model.SerializeToString())
        return
    copy = onnx.ModelProto()  # saving would strip the caller's model of its weights
    copy.CopyFrom(model)
    onnx.load_external_data_for_model(copy, str(folder.absolute()))
    onnx.save(copy, path, save_as_external_data=True, location="weights")


def _fits_in_one_file(model: onnx.ModelProto) -> bool:
    try:
        return bool(model.ByteSize() < onnx.checker.MAXIMUM_PROTOBUF)
    except Exception:  # protobuf's back ends each raise their own
        return False


def run(
    model: onnx.ModelProto,
    data: Iterable[Any] | None,
    options: Mapping[str, Any],
    backend_params: Mapping[str, Any],
    revise: Callable[[Path, Keywords], Keywords] | None = None,
) -> onnx.ModelProto:
    """`backend_params` may hold NNCF's two keys for ONNX, and any keyword of `octile.quantize`.

    `revise` gets the model's file and the keywords, and returns those to use.
    """
    extra = dict(backend_params)
    if extra.pop(BackendParameters.COMPRESS_WEIGHTS, True) is False:
        refuse("backend_params['compress_weights']", False, "Weights are always stored as integers; leave it out")
    external_data_dir = extra.pop(BackendParameters.EXTERNAL_DATA_DIR, None)
    keywords: dict[str, Any] = {"target": "openvino", **options}
    if data is not None:
        keywords["samples"] = "all"
    if not nncf_logger.isEnabledFor(logging.INFO):
        keywords["progress"] = False
    for name in ("exclude", "without"):
        if name in extra:
            more = extra.pop(name)
            keywords[name] = [*keywords.get(name, ()), *(more if isinstance(more, list | tuple | set) else [more])]
    with tempfile.TemporaryDirectory(prefix="octile-", ignore_cleanup_errors=True) as folder:
        source, output = Path(folder, "model.onnx"), Path(folder, "quantized.onnx")
        _write(model, source, external_data_dir)
        keywords |= extra
        result = octile.quantize(source, data, **(keywords if revise is None else revise(source, keywords)))
        result.save(output)
        nncf_logger.info("%s", result.report)
        del result
        return onnx.load(output)
