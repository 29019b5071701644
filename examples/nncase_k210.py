"""An nncase script on octile: an ImageNet classifier becomes a K210 kmodel that takes uint8 pixels.

Set OCTILE_NNCASE_PYTHON to the interpreter that has nncase 1.9. Needs: pip install pillow
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from octile.compat import nncase


def planes_of(path: Path, side: int) -> np.ndarray:
    with Image.open(path) as photo:
        return np.asarray(photo.convert("RGB").resize((side, side))).transpose(2, 0, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--samples", type=int, default=32)
    parser.add_argument("--no-preprocess", action="store_true", help="the mistake that hangs nncase is an error here")
    arguments = parser.parse_args()

    options = nncase.CompileOptions()
    options.target = "k210"
    options.quant_type = "uint8"
    options.preprocess = not arguments.no_preprocess
    options.input_type = "uint8"
    options.input_shape = [1, 3, arguments.side, arguments.side]
    options.input_range = [0, 1]
    options.input_layout = "NCHW"
    options.mean = [0.485, 0.456, 0.406]
    options.std = [0.229, 0.224, 0.225]

    compiler = nncase.Compiler(options)
    compiler.import_onnx(arguments.model.read_bytes(), nncase.ImportOptions())

    paths = sorted(arguments.photos.iterdir())[: arguments.samples]
    quantization = nncase.PTQTensorOptions()
    quantization.samples_count = len(paths)
    quantization.set_tensor_data(np.stack([planes_of(path, arguments.side) for path in paths]).tobytes())
    compiler.use_ptq(quantization)

    compiler.compile()
    arguments.output.write_bytes(compiler.gencode_tobytes())


if __name__ == "__main__":
    main()
