"""Folders of .npz samples, so that every tool reads the same tensors."""

import itertools
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
from material import photos_in, sentences_in
from numpy.typing import NDArray
from PIL import Image, ImageOps

Feed = dict[str, NDArray[Any]]

_GREY = (114,) * 3
_CROPPED_EDGE = 1 / 16  # 224 pixels of 256


@dataclass(frozen=True)
class Images:
    """Each photo as (pixel - mean) / std. Any further input is a scalar, and gets 0.5."""

    fit: Literal["crop", "stretch", "letterbox", "corner"] = "crop"
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (255,)
    bgr: bool = False
    size: tuple[int, int] = (224, 224)  # height and width, where the model's are open
    preset: str | None = None  # the `--preprocess` that does the same

    def _fitted(self, photo: Image.Image, size: tuple[int, int]) -> Image.Image:
        smooth = Image.Resampling.BILINEAR
        if self.fit == "crop":
            return ImageOps.fit(photo, size, smooth, bleed=_CROPPED_EDGE)
        if self.fit == "stretch":
            return photo.resize(size, smooth)
        return ImageOps.pad(photo, size, smooth, _GREY, (0, 0) if self.fit == "corner" else (0.5, 0.5))

    def feeds(self, inputs: Sequence[onnx.ValueInfoProto], source: Path, most: int) -> Iterator[Feed]:
        image, *scalars = inputs
        sides = [dimension.dim_value for dimension in image.type.tensor_type.shape.dim[2:]]
        height, width = sides if min(sides) > 0 else self.size
        constants = {each.name: np.array(0.5, dtype_of(each)) for each in scalars}
        for path in _spread(photos_in(source), most):
            with Image.open(path) as photo:
                pixels = np.asarray(self._fitted(photo.convert("RGB"), (width, height)), np.float32)
            planes = (((pixels[..., ::-1] if self.bgr else pixels) - self.mean) / self.std).transpose(2, 0, 1)
            yield {image.name: np.ascontiguousarray(planes[None], dtype_of(image)), **constants}


@dataclass(frozen=True)
class Sentences:
    """One sentence in each sample."""

    tokenizer: str  # its repository on Hugging Face

    def file(self) -> str:
        from huggingface_hub import hf_hub_download

        return str(hf_hub_download(self.tokenizer, "tokenizer.json"))

    def feeds(self, inputs: Sequence[onnx.ValueInfoProto], source: Path, most: int) -> Iterator[Feed]:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(self.file())
        tokenizer.no_padding()
        tokenizer.enable_truncation(128)
        for sentence in _spread(sentences_in(source), most):
            tokens = tokenizer.encode(sentence)
            rows = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
            yield {each.name: np.array([rows[each.name]], dtype_of(each)) for each in inputs}


def _spread(items: Sequence[Any], most: int) -> list[Any]:
    """Evenly, since data is often sorted by class."""
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def dtype_of(value: onnx.ValueInfoProto) -> Any:
    return onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)


def inputs_of(model: Path) -> list[onnx.ValueInfoProto]:
    graph = onnx.load(model, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def written(feeds: Iterator[Feed], folder: Path) -> list[Path]:
    for index, feed in enumerate(feeds):
        np.savez(folder / f"{index:05}.npz", allow_pickle=False, **feed)
    os.sync()  # or the kernel would write them out while a tool is being timed
    return sorted(folder.iterdir())


def linked(files: Sequence[Path], count: int, folder: Path) -> Path:
    """Fills the folder with `count` files, which go round `files` again if those are too few."""
    for index, file in enumerate(itertools.islice(itertools.cycle(files), count)):
        link = folder / f"{index:05}{file.suffix}"
        try:
            os.link(file, link)
        except OSError:  # another file system
            shutil.copyfile(file, link)
    return folder
