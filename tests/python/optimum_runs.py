"""Runs Optimum's ORTQuantizer on a model, first as it is and then on octile: optimum_runs.py FOLDER.

The folder holds float/model.onnx, its config.json, and feeds.json. The results go to real/NAME and octile/NAME.
"""

import json
import sys
from pathlib import Path

from onnxruntime.quantization import CalibrationMethod
from optimum.onnxruntime import ORTQuantizer
from optimum.onnxruntime.configuration import AutoQuantizationConfig, CalibrationConfig

import octile.compat


def quantize_all(folder, tool):
    dataset = json.loads((folder / "feeds.json").read_text())
    quantizer = ORTQuantizer.from_pretrained(folder / "float")
    quantizer.quantize(AutoQuantizationConfig.avx2(is_static=False), folder / tool / "dynamic")

    config = AutoQuantizationConfig.avx512_vnni(is_static=True, per_channel=False)
    calibration = CalibrationConfig("", "", "", len(dataset), CalibrationMethod.MinMax, averaging_constant=0.01)
    ranges = quantizer.fit(dataset, calibration, folder / "augmented.onnx", config.operators_to_quantize)
    quantizer.quantize(config, folder / tool / "static", calibration_tensors_range=ranges)


if __name__ == "__main__":
    quantize_all(Path(sys.argv[1]), "real")
    octile.compat.install()
    quantize_all(Path(sys.argv[1]), "octile")
