"""Folders of .npz samples, so that every tool reads the same tensors."""

import itertools
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image, ImageOps

Feed = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Material:
    """What samples are made from."""

    photos: Sequence[Path]
    text: Sequence[Path]


@dataclass(frozen=True)
class Images:
    """The centre of each photo. Any further input is a scalar, and gets 0.5."""

    mean: tuple[float, ...] = (0.0,) * 3
    std: tuple[float, ...] = (1.0,) * 3
    preset: str | None = None  # the `--preprocess` that does the same

    def feeds(self, inputs: Sequence[onnx.ValueInfoProto], material: Material) -> Iterator[Feed]:
        image, *scalars = inputs
        height, width = (dimension.dim_value or 224 for dimension in image.type.tensor_type.shape.dim[2:])
        constants = {each.name: np.array(0.5, _dtype(each)) for each in scalars}
        for path in material.photos:
            with Image.open(path) as photo:
                pixels = np.asarray(ImageOps.fit(photo.convert("RGB"), (width, height), Image.Resampling.BILINEAR))
            planes = ((pixels / 255 - self.mean) / self.std).transpose(2, 0, 1)
            yield {image.name: np.ascontiguousarray(planes[None], np.float32), **constants}


@dataclass(frozen=True)
class Text:
    """One sentence in each sample."""

    tokenizer: str

    def feeds(self, inputs: Sequence[onnx.ValueInfoProto], material: Material) -> Iterator[Feed]:
        tokenizer = _tokenizer(self.tokenizer)
        tokenizer.enable_truncation(128)
        text = " ".join(" ".join(path.read_text(encoding="utf-8").split()) for path in material.text)
        for sentence in dict.fromkeys(re.findall(r"[A-Z][^.!?|`#]{30,}[.!?]", text)):
            tokens = tokenizer.encode(sentence)
            rows = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
            yield {each.name: np.array([rows[each.name]], _dtype(each)) for each in inputs}


@dataclass(frozen=True)
class Passages:
    """Runs of the text, as long as the model's input."""

    tokenizer: str

    def feeds(self, inputs: Sequence[onnx.ValueInfoProto], material: Material) -> Iterator[Feed]:
        (tokens,) = inputs
        length = tokens.type.tensor_type.shape.dim[1].dim_value
        ids = _tokenizer(self.tokenizer).encode("\n".join(path.read_text("utf-8") for path in material.text)).ids
        for end in range(length, len(ids) + 1, length):
            yield {tokens.name: np.array([ids[end - length : end]], _dtype(tokens))}


def _tokenizer(repository: str) -> Any:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _dtype(value: onnx.ValueInfoProto) -> Any:
    return onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)


def write_samples(
    recipe: Images | Text | Passages, model: Path, material: Material, most: int, folder: Path
) -> list[Path]:
    graph = onnx.load(model, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    folder.mkdir()
    for index, feed in enumerate(itertools.islice(recipe.feeds(inputs, material), most)):
        np.savez(folder / f"{index:05}.npz", allow_pickle=False, **feed)
    return sorted(folder.iterdir())


def linked(files: Sequence[Path], count: int, folder: Path) -> Path:
    """A folder of `count` files, which go round `files` again if those are too few."""
    folder.mkdir()
    for index, file in enumerate(itertools.islice(itertools.cycle(files), count)):
        link = folder / f"{index:05}{file.suffix}"
        try:
            os.link(file, link)
        except OSError:  # another file system
            shutil.copyfile(file, link)
    return folder
