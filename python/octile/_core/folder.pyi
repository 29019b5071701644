from typing import TypeAlias

from octile._data import NativeData
from octile._observer import Observer

Summaries: TypeAlias = tuple[str, str, list[str]]

def quantize(
    folder: str, others: list[str], data: NativeData, options: dict[str, object], observer: Observer
) -> Summaries: ...
def evaluate(
    folder: str, others: list[str], data: NativeData, options: dict[str, object], observer: Observer
) -> Summaries: ...
def compare(
    folder: str, others: list[str], data: NativeData, options: dict[str, object], observer: Observer
) -> Summaries: ...
def inspect(folder: str, at: str, target: str, /) -> Summaries: ...
def models_in(folder: str, /) -> list[str]: ...
def write_kv_scales(
    model: str | bytes, data: NativeData, output: str, per_tensor: bool, options: dict[str, object], observer: Observer
) -> None: ...
