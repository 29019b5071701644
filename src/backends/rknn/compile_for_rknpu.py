"""Builds a result with Rockchip's toolkit, and runs it on the toolkit's simulator."""

import importlib
import importlib.metadata
import os
import re
from pathlib import Path
from typing import Any

from compiler_exchange import MODEL, Feed, serve

LOG = Path("toolkit.log")
# A row of the table of layers: its number, operator, type and processor, and last its name.
# The toolkit puts a Reshape of its own before most outputs, which computes nothing.
CPU_LAYER = re.compile(
    r"\] \d+ +(?!InputOperator|OutputOperator|Reshape)(\w+) +\w+ +CPU .* (?:\w+:)?(\S+) *$", re.MULTILINE
)


def require(status: int) -> None:
    if status != 0:
        errors = re.findall(r"^\S*E (.*)", LOG.read_text("utf-8", "replace"), re.MULTILINE)
        raise RuntimeError(" ".join(errors[-3:]))


class Rknpu:
    def __init__(self) -> None:
        api = importlib.import_module("rknn.api")
        self.title = f"rknn-toolkit2 {importlib.metadata.version('rknn-toolkit2')}"
        self.chip = "rk3588"
        # Only the compiler's own output says where each layer runs.
        os.dup2(os.open(LOG, os.O_WRONLY | os.O_CREAT), 1)
        self.toolkit = api.RKNN(verbose=True)

    def choose(self, chip: str) -> None:
        self.chip = chip.lower() or self.chip
        require(self.toolkit.config(target_platform=self.chip))

    def build(self, shapes: dict[str, list[int]]) -> list[str]:
        require(self.toolkit.load_onnx(MODEL))
        # The model brings its own scales.
        require(self.toolkit.build(do_quantization=False))
        require(self.toolkit.init_runtime())
        return [f"{name} ({op})" for op, name in CPU_LAYER.findall(LOG.read_text("utf-8", "replace"))]

    def run(self, feed: Feed) -> list[Any]:
        # To the toolkit, "nchw" means that the axes are in the model's order.
        return list(self.toolkit.inference(list(feed.values()), data_format=["nchw"] * len(feed)))


if __name__ == "__main__":
    serve(Rknpu)
