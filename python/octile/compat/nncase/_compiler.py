"""nncase's Compiler. Each step checks what it is given at once; only `compile` takes time."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn

import numpy as np
from numpy.typing import NDArray

from octile import InputError, Plan, Report, Result
from octile._arguments import options_argument
from octile._core import nncase as native
from octile._data import data_argument
from octile._observer import Observer
from octile.compat.nncase._options import CompileOptions, ImportOptions, PTQTensorOptions, checked_fields

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from octile import Options


def _split(data: bytes, count: int, inputs: list[tuple[str, str, list[int]]]) -> list[dict[str, NDArray[Any]]]:
    sizes = [count * math.prod(shape) * np.dtype(dtype).itemsize for _, dtype, shape in inputs]
    if sum(sizes) != len(data):
        forms = " and ".join(f"{dtype} {shape}" for _, dtype, shape in inputs)
        advice = "For uint8 pixels, set preprocess = True" if len(data) * 4 == sum(sizes) else "Check their type"
        raise InputError(
            f"set_tensor_data got {len(data):,} bytes, but samples_count = {count} of {forms} takes {sum(sizes):,}. "
            f"{advice}, and check samples_count and input_shape"
        )
    stacks, start = {}, 0
    for (name, dtype, shape), size in zip(inputs, sizes, strict=True):
        stacks[name] = np.frombuffer(memoryview(data)[start : start + size], dtype).reshape(count, *shape)
        start += size
    return [{name: stack[index] for name, stack in stacks.items()} for index in range(count)]


class Compiler:
    """Keywords beyond nncase's one argument go to `octile.quantize`: `Compiler(options, effort="quick")`."""

    def __init__(self, compile_options: CompileOptions, **options: Unpack[Options]) -> None:
        self._fields = checked_fields(compile_options)
        self._options = options
        self._model: bytes | None = None
        self._inputs: list[tuple[str, str, list[int]]] = []
        self._calibration: tuple[bytes, int, str] | None = None
        self._result: Result | None = None

    def import_onnx(self, model_content: bytes, import_options: ImportOptions) -> None:
        if not isinstance(model_content, bytes | bytearray | memoryview):
            raise InputError(f"import_onnx takes the file's bytes, not {type(model_content).__name__}")
        if import_options.output_arrays:
            raise InputError("octile does not support output_arrays. Cut the model with onnx.utils.extract_model")
        self._inputs = native.kmodel_inputs(bytes(model_content), self._fields)
        self._model, self._result = bytes(model_content), None

    def import_tflite(self, *_: object) -> NoReturn:
        raise InputError("octile reads only ONNX. Convert the model, for example with tf2onnx, and call import_onnx")

    def import_caffe(self, *_: object) -> NoReturn:
        raise InputError("octile reads only ONNX. Convert the model, and call import_onnx")

    def use_ptq(self, ptq_options: PTQTensorOptions) -> None:
        data, count = ptq_options._data, ptq_options.samples_count
        if data is None:
            raise InputError("use_ptq needs samples. Call set_tensor_data first")
        if not hasattr(count, "__index__") or count < 1:
            raise InputError(f"samples_count must be the number of samples given, not {count!r}")
        if self._model is not None:
            _split(data, int(count), self._inputs)
        self._calibration, self._result = (data, int(count), ptq_options.calibrate_method), None

    def compile(self) -> None:
        """Calibrates and refines the model, has nncase compile it, and checks the kmodel in nncase's simulator."""
        if self._model is None:
            raise InputError("compile needs a model. Call import_onnx first")
        if self._calibration is None:
            raise InputError("octile makes only quantized kmodels. Call use_ptq first; for a float one, use nncase")
        data, count, method = self._calibration
        own = {"target": self._fields["target"], "method": method, "samples": "all"}
        options = options_argument({**own, **self._options})
        samples = data_argument(_split(data, count, self._inputs), self._model, options)
        with Observer(None) as observer:
            self._result = Result(native.quantize(self._model, samples, self._fields, options, observer))

    def gencode_tobytes(self) -> bytes:
        return self._compiled().to_bytes()

    def gencode(self, stream: BinaryIO) -> None:
        stream.write(self.gencode_tobytes())

    @property
    def report(self) -> Report:
        """octile's summary: the kmodel's size, and how well the simulator agrees with float."""
        return self._compiled().report

    @property
    def plan(self) -> Plan:
        return self._compiled().plan

    def _compiled(self) -> Result:
        if self._result is None:
            raise InputError("there is no kmodel yet. Call compile first")
        return self._result
