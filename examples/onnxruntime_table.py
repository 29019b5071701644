"""Entropy calibration of an NHWC model, a few batches at a time, ending in a table for the TensorRT provider.

    python examples/onnxruntime_table.py model.onnx photos/ --output table/

It is a script for `onnxruntime.quantization`, but for one import.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from octile.compat import onnxruntime as quantization

ENDINGS = {".jpg", ".jpeg", ".png"}


class Photos(quantization.CalibrationDataReader):
    """Reads one batch at a time, as the model's first input wants it: NHWC, or else NCHW, from 0 to 1."""

    def __init__(self, files, name, shape, batch):
        self.batches = (files[start : start + batch] for start in range(0, len(files), batch))
        self.name = name
        self.channels_last = shape[3] == 3
        self.height, self.width = shape[1:3] if self.channels_last else shape[2:]

    def read(self, file):
        with Image.open(file) as image:
            pixels = np.asarray(image.convert("RGB").resize((self.width, self.height)), np.float32) / 255
        return pixels if self.channels_last else pixels.transpose(2, 0, 1)

    def get_next(self):
        files = next(self.batches, None)
        return files and {self.name: np.stack([self.read(file) for file in files])}


def readers(arguments):
    """One for each call of `collect_data`."""
    first = onnx.load(arguments.model, load_external_data=False).graph.input[0]
    shape = [size.dim_value or arguments.size for size in first.type.tensor_type.shape.dim]
    batch = first.type.tensor_type.shape.dim[0].dim_value or arguments.batch
    files = sorted(file for file in arguments.photos.rglob("*") if file.suffix.lower() in ENDINGS)
    if not files:
        raise SystemExit(f"there are no photos in {arguments.photos}")
    files = list(itertools.islice(itertools.cycle(files), arguments.count or len(files)))
    for start in range(0, len(files), arguments.stride):
        yield Photos(files[start : start + arguments.stride], first.name, shape, batch)


def parse():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for the table")
    parser.add_argument("--count", type=int, help="photos to use; they repeat if the folder has fewer")
    parser.add_argument("--stride", type=int, default=100, help="photos for each call of collect_data")
    parser.add_argument("--batch", type=int, default=4, help="unless the model fixes it")
    parser.add_argument("--size", type=int, default=640, help="of the photos, unless the model fixes it")
    parser.add_argument("--provider", default="CPUExecutionProvider")
    return parser.parse_args()


def main():
    arguments = parse()
    arguments.output.mkdir(exist_ok=True)
    calibrator = quantization.create_calibrator(
        arguments.model,
        [],
        augmented_model_path=str(arguments.output / "augmented.onnx"),
        calibrate_method=quantization.CalibrationMethod.Entropy,
    )
    calibrator.set_execution_providers([arguments.provider])
    for reader in readers(arguments):
        calibrator.collect_data(reader)
    ranges = calibrator.compute_data()
    quantization.write_calibration_table(ranges, dir=str(arguments.output))
    print(f"Wrote the ranges of {len(ranges.data)} tensors to {arguments.output}")


if __name__ == "__main__":
    main()
