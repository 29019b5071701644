"""A script for nncase 2.x on octile: a model that takes RGB from 0 to 1 becomes a K230 kmodel that takes uint8 pixels.

Set OCTILE_NNCASE_PYTHON to the interpreter that has nncase 2.11. Needs: pip install pillow
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from octile.compat import nncase


def frame_of(path: Path, side: int) -> np.ndarray:
    with Image.open(path) as photo:
        return np.asarray(photo.convert("RGB").resize((side, side)))[None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "photos", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--side", type=int, default=320)
    arguments = parser.parse_args()
    frames = [frame_of(path, arguments.side) for path in sorted(arguments.photos.iterdir())[:32]]

    options = nncase.CompileOptions()
    options.target = "k230"
    options.dump_asm = False
    options.input_file = ""
    options.preprocess = True
    options.input_type = "uint8"
    options.input_shape = list(frames[0].shape)
    options.input_range = [0, 1]
    options.input_layout = options.output_layout = "NHWC"

    quantization = nncase.PTQTensorOptions()
    quantization.calibrate_method = "NoClip"
    quantization.quant_type = quantization.w_quant_type = "uint8"
    quantization.finetune_weights_method = "NoFineTuneWeights"
    quantization.samples_count = len(frames)
    quantization.set_tensor_data([frames])

    compiler = nncase.Compiler(options)
    compiler.import_onnx(arguments.model.read_bytes(), nncase.ImportOptions())
    compiler.use_ptq(quantization)
    compiler.compile()
    with arguments.output.open("wb") as file:
        compiler.gencode(file)


if __name__ == "__main__":
    main()
