"""An NNCF script on octile: an image restorer with a scalar double input, calibrated from a generator.

The model takes an NCHW image in [-1, 1], and then the scalar. Needs: pip install onnx pillow
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from octile.compat import nncf


def photos_in(folder: Path) -> Iterator[Image.Image]:
    """It has no length, and can be read only once."""
    for path in sorted(folder.iterdir()):
        with Image.open(path) as photo:
            yield photo.convert("RGB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--subset-size", type=int, default=300)
    arguments = parser.parse_args()

    model = onnx.load(arguments.model)
    image, strength = model.graph.input[:2]
    height, width = (dimension.dim_value for dimension in image.type.tensor_type.shape.dim[2:])

    def to_feed(photo: Image.Image) -> dict[str, np.ndarray]:
        pixels = np.asarray(photo.resize((width, height)), np.float32).transpose(2, 0, 1)[None]
        return {image.name: pixels / 127.5 - 1, strength.name: np.array(0.7, np.float64)}

    dataset = nncf.Dataset(photos_in(arguments.photos), to_feed)
    onnx.save(nncf.quantize(model, dataset, subset_size=arguments.subset_size), arguments.output)


if __name__ == "__main__":
    main()
