from octile._data import NativeData
from octile._observer import Observer

def evaluate(
    float_model: str | bytes,
    results: list[str | bytes],
    data: NativeData,
    options: dict[str, object],
    observer: Observer,
) -> tuple[str, str]: ...
