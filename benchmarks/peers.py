"""One peer quantizes one model, with the settings that its documentation advises: peers.py PEER MODEL SAMPLES OUTPUT.

Each imports its own packages, since the whole process is timed.
"""

import functools
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

_LEAST_OPSET = 13  # both peers need it for a scale in each channel
_PRODUCTS = ["Gemm", "MatMul"]
_LAYERS = {*_PRODUCTS, "Conv", "ConvTranspose", "Convolution", "GroupConvolution", "ConvolutionBackpropData"}


class Samples:
    def __init__(self, folder: Path) -> None:
        self._files = sorted(folder.glob("*.npz"))

    def __len__(self) -> int:
        return len(self._files)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self.between(0, len(self))

    def between(self, start: int, end: int) -> Iterator[dict[str, Any]]:
        for file in self._files[start:end]:
            with np.load(file) as arrays:
                yield dict(arrays)


def _load(path: Path) -> Any:
    import onnx

    model = onnx.load(path)
    if any(entry.version < _LEAST_OPSET for entry in model.opset_import if entry.domain in ("", "ai.onnx")):
        model = onnx.version_converter.convert_version(model, _LEAST_OPSET)
        model.ir_version = max(model.ir_version, onnx.helper.find_min_ir_version_for(model.opset_import))
    return model


def _is_transformer(model: Any) -> bool:
    operators = [node.op_type for node in model.graph.node]
    return "Softmax" in operators and operators.count("MatMul") > operators.count("Conv")


def inference(model: Path, samples: Samples, output: Path) -> None:
    """Runs the float model on each sample and nothing more: the least that calibration can cost."""
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for feed in samples:
        session.run(None, feed)


def _tail(nodes: Iterable[tuple[str, str, Iterable[str], Iterable[str]]]) -> list[str]:
    """The nodes after the last layers, from each node's name, type, inputs and outputs, in the order in which they run.

    A detector mixes boxes with scores there, which no one range fits, so the peers' users leave them float.
    """
    tail, needed = [], set[str]()
    for name, kind, inputs, outputs in reversed(list(nodes)):
        if kind in _LAYERS or needed.intersection(outputs):
            needed.update(inputs)
        else:
            tail.append(name)
    return tail


def _prepared(model: Path) -> tuple[str, list[str]]:
    """ONNX Runtime's advised first step. Returns the file and its tail."""
    import onnx
    from onnxruntime import quantization

    path = "prepared.onnx"
    onnx.save(_load(model), path)  # given a model in memory, it loses some models' weights
    quantization.quant_pre_process(path, path, skip_symbolic_shape=True)
    prepared = onnx.load(path)
    for index, node in enumerate(prepared.graph.node):
        node.name = node.name or f"unnamed{index}"
    onnx.save(prepared, path)
    return path, _tail((node.name, node.op_type, node.input, node.output) for node in prepared.graph.node)


def onnx_runtime(method: str, options: dict[str, Any], model: Path, samples: Samples, output: Path) -> None:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        feeds = iter(samples)

        def __len__(self) -> int:
            return len(samples)

        def set_range(self, start_index: int, end_index: int) -> None:
            self.feeds = samples.between(start_index, end_index)

        def get_next(self) -> dict[str, Any] | None:
            return next(self.feeds, None)

    prepared, tail = _prepared(model)
    quantization.quantize_static(
        prepared,
        output,
        Reader(),
        calibrate_method=quantization.CalibrationMethod[method],
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,  # as octile's default, it must not saturate without VNNI
        nodes_to_exclude=tail,
        extra_options=options,
    )


def onnx_runtime_dynamic(model: Path, samples: Samples, output: Path) -> None:
    from onnxruntime import quantization

    quantization.quantize_dynamic(model, output, _PRODUCTS, per_channel=True, reduce_range=True)


def onnx_runtime_dynamic_folder(model: Path, samples: Samples, output: Path) -> None:
    from onnxruntime import quantization

    shutil.copytree(model, output, ignore=shutil.ignore_patterns("*.onnx"))
    settings = {"per_channel": True, "reduce_range": True, "extra_options": {"EnableSubgraph": True}}
    for file in model.glob("*.onnx"):
        quantization.quantize_dynamic(file, output / file.name, _PRODUCTS, **settings)


def onnx_runtime_4_bits(searched: bool, model: Path, samples: Samples, output: Path) -> None:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import KQuantWeightOnlyQuantConfig, MatMulNBitsQuantizer

    in_int8 = 4  # its fast kernel
    method = KQuantWeightOnlyQuantConfig() if searched else None
    quantizer = MatMulNBitsQuantizer(onnx.load(model), block_size=32, accuracy_level=in_int8, algo_config=method)
    quantizer.process()
    quantizer.model.save_model_to_file(str(output))


def _nncf_quantized(model: Any, samples: Samples, transformer: bool, **settings: Any) -> Any:
    import nncf

    kind = nncf.ModelType.TRANSFORMER if transformer else None
    return nncf.quantize(model, nncf.Dataset(samples), subset_size=len(samples), model_type=kind, **settings)


def nncf_on_onnx(model: Path, samples: Samples, output: Path) -> None:
    import onnx

    loaded = _load(model)
    onnx.save(_nncf_quantized(loaded, samples, _is_transformer(loaded)), output)


def nncf_on_openvino(model: Path, samples: Samples, output: Path) -> None:
    """Its results are better and faster from OpenVINO's own format than from ONNX."""
    import nncf
    import openvino

    converted = openvino.convert_model(model)
    operators = [node.get_type_name() for node in converted.get_ops()]
    transformer = operators.count("MatMul") > operators.count("Convolution") + operators.count("GroupConvolution")
    tail = _tail(
        (name, node.get_type_name(), [each.get_node().get_friendly_name() for each in node.input_values()], [name])
        for node in converted.get_ordered_ops()
        for name in [node.get_friendly_name()]
    )
    ignored = nncf.IgnoredScope(names=tail, validate=False)
    quantized = _nncf_quantized(converted, samples, transformer, ignored_scope=ignored)
    openvino.save_model(quantized, output, compress_to_fp16=False)


PEERS: dict[str, Callable[[Path, Samples, Path], None]] = {
    "inference": inference,
    # One sample at a time, or it would hold every activation of them all.
    "ort-percentile": functools.partial(onnx_runtime, "Percentile", {"CalibStridedMinMax": 1}),
    "ort-entropy": functools.partial(onnx_runtime, "Entropy", {}),
    "ort-dynamic": onnx_runtime_dynamic,
    "ort-dynamic-folder": onnx_runtime_dynamic_folder,
    "ort-int4": functools.partial(onnx_runtime_4_bits, False),
    "ort-int4-k-quant": functools.partial(onnx_runtime_4_bits, True),
    "nncf": nncf_on_onnx,
    "nncf-openvino": nncf_on_openvino,
}

if __name__ == "__main__":
    peer, model_path, samples_path, output_path = sys.argv[1:]
    PEERS[peer](Path(model_path), Samples(Path(samples_path)), Path(output_path))
