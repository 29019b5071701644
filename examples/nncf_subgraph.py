"""An NNCF script on octile: the MIXED preset, with everything between two distant nodes left float.

The model takes one NCHW image in [0, 1]. Needs: pip install onnx pillow
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from octile.compat import nncf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--between", nargs=2, metavar="NODE", help="by default, the first Add and the last")
    parser.add_argument("--subset-size", type=int, default=300)
    arguments = parser.parse_args()

    model = onnx.load(arguments.model)
    image = model.graph.input[0]
    height, width = (dimension.dim_value for dimension in image.type.tensor_type.shape.dim[2:])
    adds = [node.name for node in model.graph.node if node.op_type == "Add"]
    first, last = arguments.between or (adds[0], adds[-1])

    def to_feed(path: Path) -> dict[str, np.ndarray]:
        with Image.open(path) as photo:
            pixels = np.asarray(photo.convert("RGB").resize((width, height)), np.float32)
        return {image.name: pixels.transpose(2, 0, 1)[None] / 255}

    quantized = nncf.quantize(
        model,
        nncf.Dataset(sorted(arguments.photos.iterdir()), to_feed),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=arguments.subset_size,
        ignored_scope=nncf.IgnoredScope(subgraphs=[nncf.Subgraph(inputs=[first], outputs=[last])]),
    )
    onnx.save(quantized, arguments.output)


if __name__ == "__main__":
    main()
