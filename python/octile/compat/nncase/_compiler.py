"""nncase's Compiler. Each step checks what it is given at once; only `compile` takes time."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn

from octile import InputError, Plan, Report, Result
from octile._arguments import options_argument
from octile._core import nncase as native
from octile._data import data_argument
from octile._observer import Observer
from octile.compat.nncase._options import (
    CompileOptions,
    ImportOptions,
    PTQTensorOptions,
    checked_fields,
    with_quantization,
)
from octile.compat.nncase._samples import Inputs, feeds_from

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from octile import Options


def _with_outputs_in_nhwc(content: bytes) -> bytes:
    """For the `output_layout` of 2.x. Outputs of other ranks stay as they are."""
    import onnx

    model = onnx.shape_inference.infer_shapes(onnx.load_model_from_string(content))
    for output in model.graph.output:
        if len(sizes := output.type.tensor_type.shape.dim) == 4:
            moved = f"{output.name}_nhwc"
            model.graph.node.append(
                onnx.helper.make_node("Transpose", [output.name], [moved], moved, perm=[0, 2, 3, 1])
            )
            output.name = moved
            sizes.append(sizes.pop(1))
    return bytes(model.SerializeToString())


class Compiler:
    """Keywords beyond nncase's one argument go to `octile.quantize`: `Compiler(options, effort="quick")`."""

    def __init__(self, compile_options: CompileOptions, **options: Unpack[Options]) -> None:
        self._fields = checked_fields(compile_options)
        self._options = options
        self._model: bytes | None = None
        self._inputs: Inputs = []
        self._calibration: tuple[Any, int, dict[str, Any]] | None = None
        self._result: Result | None = None

    def import_onnx(
        self,
        model_content: bytes | BinaryIO,
        import_options: ImportOptions | None = None,
        *,
        options: ImportOptions | None = None,
    ) -> None:
        """`options` is the name that 2.x has for `import_options`."""
        if hasattr(model_content, "read"):
            model_content = model_content.read()
        if not isinstance(model_content, bytes | bytearray | memoryview):
            raise InputError(f"import_onnx takes the file's bytes, not {type(model_content).__name__}")
        if (import_options or options or ImportOptions()).output_arrays:
            raise InputError("octile does not support output_arrays. Cut the model with onnx.utils.extract_model")
        self._inputs = native.kmodel_inputs(bytes(model_content), self._fields)
        self._model, self._result = bytes(model_content), None
        if self._fields["outputs_to_nhwc"]:
            self._model = _with_outputs_in_nhwc(self._model)

    def import_tflite(self, *_: object) -> NoReturn:
        raise InputError("octile reads only ONNX. Convert the model, for example with tf2onnx, and call import_onnx")

    def import_caffe(self, *_: object) -> NoReturn:
        raise InputError("octile reads only ONNX. Convert the model, and call import_onnx")

    import_ncnn = import_caffe

    def use_ptq(self, ptq_options: PTQTensorOptions) -> None:
        data, count = ptq_options._data, ptq_options.samples_count
        if data is None:
            raise InputError("use_ptq needs samples. Call set_tensor_data first")
        if not hasattr(count, "__index__") or count < 0:
            raise InputError(f"samples_count must be the number of samples given, not {count!r}")
        if self._model is not None:
            feeds_from(data, int(count), self._inputs)
        self._calibration, self._result = (data, int(count), with_quantization(self._fields, ptq_options)), None

    def compile(self) -> None:
        """Calibrates and refines the model, has nncase compile it, and checks the kmodel in nncase's simulator."""
        if self._model is None:
            raise InputError("compile needs a model. Call import_onnx first")
        if self._calibration is None:
            raise InputError("octile makes only quantized kmodels. Call use_ptq first; for a float one, use nncase")
        data, count, fields = self._calibration
        own = {"target": fields["target"], "method": fields["method"], "samples": "all"}
        options = options_argument({**own, **self._options})
        samples = data_argument(feeds_from(data, count, self._inputs), self._model, options)
        with Observer(None) as observer:
            self._result = Result(native.quantize(self._model, samples, fields, options, observer))
        if fields["target"] == "k230" and fields["dump_dir"]:  # scripts for 2.x write their kmodel there
            os.makedirs(fields["dump_dir"], exist_ok=True)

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
