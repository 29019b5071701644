"""Writes the tables beside this file with ONNX Runtime's own writer, as inputs for the tests of our reader."""

from pathlib import Path

import numpy as np
from onnxruntime.quantization import CalibrationMethod, write_calibration_table
from onnxruntime.quantization.calibrate import TensorsData

RANGES = {"input:0": (-2.0, 2.5), "/head/a b": (0.0, 0.1), "é": (-3.0, -1e-5)}

if __name__ == "__main__":
    arrays = {name: tuple(np.array([end], np.float32) for end in ends) for name, ends in RANGES.items()}
    write_calibration_table(TensorsData(CalibrationMethod.MinMax, arrays), dir=str(Path(__file__).parent))
