from octile._core.quantize import Result
from octile._data import NativeData
from octile._observer import Observer

def kmodel_inputs(model: bytes, fields: dict[str, object], /) -> list[tuple[str, str, list[int]]]: ...
def quantize(
    model: bytes, data: NativeData, fields: dict[str, object], options: dict[str, object], observer: Observer, /
) -> Result: ...
