"""Peak memory and time for 4-bit weights with data, on a float16 decoder with a 7B model's widths and random weights.

usage: large_decoder.py [--depths 2 6] [--samples 16]
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_WIDTH, _HIDDEN, _HEADS, _VOCABULARY, _FULL_DEPTH, _TOKENS = 4096, 11008, 32, 32000, 32, 256


class _Decoder:
    """In the form that onnxruntime-genai's builder writes. Each weight goes straight to the data file."""

    def __init__(self, data: BinaryIO) -> None:
        self.data, self.random = data, np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights = [numpy_helper.from_array(np.array(1), "one"), numpy_helper.from_array(np.array([1]), "axes")]
        self.weights.append(numpy_helper.from_array(np.ones(_WIDTH, np.float16), "gain"))

    def node(self, op: str, *inputs: str, more: tuple[str, ...] = (), **attributes: Any) -> str:
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name, *more], name, **attributes))
        return name

    def weight(self, rows: int, columns: int, deviation: float) -> str:
        tensor = TensorProto(name=f"weight{len(self.weights)}", data_type=TensorProto.FLOAT16, dims=[rows, columns])
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in (("location", "model.data"), ("offset", self.data.tell()), ("length", 2 * rows * columns)):
            tensor.external_data.add(key=key, value=str(value))
        values = deviation * self.random.standard_normal((rows, columns), np.float32)
        self.data.write(values.astype(np.float16).data)
        self.weights.append(tensor)
        return tensor.name

    def product(self, x: str, inputs: int, outputs: int) -> str:
        return self.node("MatMul", x, self.weight(inputs, outputs, inputs**-0.5))

    def norm(self, x: str) -> str:
        return self.node("SimplifiedLayerNormalization", x, "gain", axis=-1)

    def layer(self, x: str, caches: list[str], lengths: tuple[str, str]) -> str:
        packed = self.product(self.norm(x), _WIDTH, 3 * _WIDTH)
        past, present = [f"past_key_values.{each}" for each in caches], tuple(f"present.{each}" for each in caches)
        heads = {"domain": "com.microsoft", "num_heads": _HEADS, "kv_num_heads": _HEADS}
        attended = self.node("GroupQueryAttention", packed, "", "", *past, *lengths, more=present, **heads)
        x = self.node("Add", x, self.product(attended, _WIDTH, _WIDTH))
        normed = self.norm(x)
        gate, up = (self.product(normed, _WIDTH, _HIDDEN) for _ in range(2))
        hidden = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), up)
        return self.node("Add", x, self.product(hidden, _HIDDEN, _WIDTH))


def _write_model(folder: Path, depth: int) -> list[str]:
    """Returns the names of the cache's inputs."""
    caches = [[f"{index}.key", f"{index}.value"] for index in range(depth)]
    with (folder / "model.data").open("wb") as data:
        net = _Decoder(data)
        seen = net.node("Sub", net.node("ReduceSum", "attention_mask", "axes", keepdims=0), "one")
        total = net.node("Gather", net.node("Shape", "attention_mask"), "one")
        lengths = net.node("Cast", seen, to=TensorProto.INT32), net.node("Cast", total, to=TensorProto.INT32)
        x = net.node("Gather", net.weight(_VOCABULARY, _WIDTH, 1), "input_ids")
        for pair in caches:
            x = net.layer(x, pair, lengths)
        net.product(net.norm(x), _WIDTH, _VOCABULARY)
    net.nodes[-1].output[0] = "logits"

    def halves(name: str, *shape: int | str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT16, ["batch", *shape])

    names = [name for pair in caches for name in pair]
    inputs = [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "sequence"])]
    inputs += [helper.make_tensor_value_info("attention_mask", TensorProto.INT64, ["batch", "total_sequence"])]
    inputs += [halves(f"past_key_values.{name}", _HEADS, "past_sequence", _WIDTH // _HEADS) for name in names]
    outputs = [halves("logits", "sequence", _VOCABULARY)]
    outputs += [halves(f"present.{name}", _HEADS, "total_sequence", _WIDTH // _HEADS) for name in names]
    graph = helper.make_graph(net.nodes, "decoder", inputs, outputs, net.weights)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    (folder / "model.onnx").write_bytes(
        helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    )
    return [each.name for each in inputs[2:]]


def _measure(depth: int, samples: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        empty = dict.fromkeys(_write_model(folder, depth), np.zeros((1, _HEADS, 0, _WIDTH // _HEADS), np.float16))
        (folder / "samples").mkdir()
        for index, ids in enumerate(np.random.default_rng(0).integers(0, _VOCABULARY, (samples, 1, _TOKENS))):
            feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), **empty}
            np.savez(folder / f"samples/{index}.npz", allow_pickle=False, **feed)
        words = ["quantize", "model.onnx", "--data", "samples", "--mode", "weights4", "--json"]
        run = subprocess.run(
            [os.environ.get("OCTILE", "octile"), *words], cwd=folder, stdout=subprocess.PIPE, check=True
        )
    return dict(json.loads(run.stdout))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depths", type=int, nargs=2, default=[2, 6])
    parser.add_argument("--samples", type=int, default=16)
    arguments = parser.parse_args()
    (shallow, deep), reports = arguments.depths, []
    for depth in arguments.depths:
        report = _measure(depth, arguments.samples)
        reports.append(report)
        print(
            f"{depth} layers: {report['float_bytes'] / 1e9:.2f} GB -> {report['bytes'] / 1e9:.2f} GB, "
            f"{report['seconds']:.0f} s, a peak of {report['peak_memory'] / 1e9:.2f} GB",
            flush=True,
        )
    each = (reports[1]["seconds"] - reports[0]["seconds"]) / (deep - shallow)
    whole = reports[1]["seconds"] + (_FULL_DEPTH - deep) * each
    print(f"{each:.0f} s for each layer, so {whole / 60:.0f} min for {_FULL_DEPTH}")


if __name__ == "__main__":
    main()
