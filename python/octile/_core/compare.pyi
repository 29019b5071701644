from octile._data import NativeData
from octile._observer import Observer

class Comparison:
    def summary(self) -> tuple[str, str]: ...

def compare(
    float_model: str | bytes,
    quantized_model: str | bytes,
    data: NativeData,
    options: dict[str, object],
    observer: Observer,
) -> Comparison: ...
