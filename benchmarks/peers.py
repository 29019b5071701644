"""One peer quantizes one model, with the settings that its documentation advises: peers.py PEER MODEL SAMPLES OUTPUT.

Each imports its own packages, since the whole process is timed.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np


class Samples:
    def __init__(self, folder: Path) -> None:
        self._files = sorted(folder.iterdir())

    def __len__(self) -> int:
        return len(self._files)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for file in self._files:
            with np.load(file) as arrays:
                yield dict(arrays)


def _load(path: Path, opset: int = 13) -> Any:
    """Both peers need opset 13 for a scale in each channel, and NNCF 21 for blocks."""
    import onnx

    model = onnx.load(path)
    if any(entry.version < opset for entry in model.opset_import if entry.domain in ("", "ai.onnx")):
        model = onnx.version_converter.convert_version(model, opset)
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


def onnx_runtime(method: str, model: Path, samples: Samples, output: Path) -> None:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        feeds = iter(samples)

        def get_next(self) -> dict[str, Any] | None:
            return next(self.feeds, None)

    loaded = _load(model)
    transformer = _is_transformer(loaded)
    try:
        quantization.quant_pre_process(loaded, "prepared.onnx", skip_symbolic_shape=not transformer)
    except Exception:  # its symbolic shape inference fails on many exports, in many ways
        quantization.quant_pre_process(_load(model), "prepared.onnx", skip_symbolic_shape=True)
    del loaded
    quantization.quantize_static(
        "prepared.onnx",
        output,
        Reader(),
        calibrate_method=quantization.CalibrationMethod[method],
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,  # as octile's default, it must not saturate without VNNI
        op_types_to_quantize=["Gemm", "MatMul"] if transformer else None,
    )


def nncf_default(model: Path, samples: Samples, output: Path) -> None:
    import nncf
    import onnx

    loaded = _load(model)
    kind = nncf.ModelType.TRANSFORMER if _is_transformer(loaded) else None
    onnx.save(nncf.quantize(loaded, nncf.Dataset(samples), subset_size=len(samples), model_type=kind), output)


def onnx_runtime_dynamic(model: Path, samples: Samples, output: Path) -> None:
    from onnxruntime import quantization

    quantization.quantize_dynamic(model, output, ["Gemm", "MatMul"], per_channel=True, reduce_range=True)


def onnx_runtime_4_bits(model: Path, samples: Samples, output: Path) -> None:
    from onnxruntime.quantization import matmul_nbits_quantizer

    in_int8 = 4  # its fast kernel
    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(str(model), block_size=32, accuracy_level=in_int8)
    quantizer.process()
    quantizer.model.save_model_to_file(str(output))


def nncf_4_bits(model: Path, samples: Samples, output: Path) -> None:
    import nncf
    import onnx

    loaded = _load(model, opset=21)
    settings = {"mode": nncf.CompressWeightsMode.INT4_ASYM, "group_size": 32, "awq": True, "scale_estimation": True}
    rotary = nncf.IgnoredScope(patterns=[".*rotary.*"], validate=False)  # its one column cannot form a group
    data = {"dataset": nncf.Dataset(samples), "subset_size": len(samples)}
    onnx.save(nncf.compress_weights(loaded, ignored_scope=rotary, **settings, **data), output)


PEERS: dict[str, Callable[[Path, Samples, Path], None]] = {
    "inference": inference,
    "ort-minmax": functools.partial(onnx_runtime, "MinMax"),
    "ort-percentile": functools.partial(onnx_runtime, "Percentile"),
    "ort-entropy": functools.partial(onnx_runtime, "Entropy"),
    "ort-dynamic": onnx_runtime_dynamic,
    "ort-int4": onnx_runtime_4_bits,
    "nncf": nncf_default,
    "nncf-int4": nncf_4_bits,
}

if __name__ == "__main__":
    peer, model_path, samples_path, output_path = sys.argv[1:]
    PEERS[peer](Path(model_path), Samples(Path(samples_path)), Path(output_path))
