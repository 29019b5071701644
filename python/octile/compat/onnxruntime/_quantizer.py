"""What `ONNXQuantizer` and `QDQQuantizer` share."""

from __future__ import annotations

from typing import Any

from octile._errors import InputError
from octile.compat.onnxruntime._models import QuantizedModel
from octile.compat.onnxruntime._request import Request
from octile.compat.onnxruntime._translate import Arguments, static_request
from octile.compat.onnxruntime.quant_utils import QuantFormat, table_of


def request_from_ranges(arguments: Arguments, activation_type: object, form: QuantFormat, ranges: Any) -> Request:
    if ranges is None:
        raise InputError("static quantization needs tensors_range; give what a calibrator's compute_data() returns")
    request = static_request(arguments, activation_type, form, None)
    request.ranges = table_of(ranges, "tensors_range")
    return request


class Quantizer:
    """Call `quantize_model()`, then `model.save_model_to_file(path)`. The model that was passed is not changed."""

    def __init__(self, request: Request, tensors_range: Any) -> None:
        self._request = request
        self._samples = getattr(tensors_range, "samples", None) or None
        self._quantized: QuantizedModel | None = None

    def quantize_model(self) -> Any:
        """Returns the `onnx.ModelProto`."""
        self._quantized = QuantizedModel(self._request.run(self._samples), self._request.edits)
        return self._quantized.model

    @property
    def model(self) -> QuantizedModel:
        if self._quantized is None:
            raise InputError("there is no quantized model yet; call quantize_model() first")
        return self._quantized
