"""`compare` and what it returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from octile._arguments import Model, model_argument, options_argument
from octile._core import compare as native
from octile._data import Data, data_argument
from octile._observer import Observer, ProgressChoice
from octile._options import DataOptions, Task
from octile._report import LayerHarm, Page, Summary, TaskFigure, Verification, sample_count

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Comparison", "compare"]


class CompareOptions(DataOptions, total=False):
    task: Task | None


@dataclass(frozen=True)
class LayerError:
    """Signal over error in decibels: 100 means unchanged, and None not measured."""

    node: str
    op: str
    layer: bool
    tensor: str
    effect_db: float | None
    alone_db: float | None
    accumulated_db: float | None
    rescaled: bool
    computed_by: list[str]


@dataclass(frozen=True)
class Clipping:
    """What one QuantizeLinear node was given. `histogram` has equal bins over `seen`."""

    node: str
    tensor: str
    range: list[float]
    seen: list[float]
    clipped: float
    histogram: list[int]


@dataclass(frozen=True)
class OperatorTime:
    op: str
    float_nodes: int
    float_ms: float
    quantized_nodes: int
    quantized_ms: float


@dataclass(frozen=True, repr=False)
class Comparison(Summary, Page):
    """Where a quantized model's error comes from, and where its time goes. `print` gives the command's summary."""

    float_model: str
    quantized_model: str
    float_bytes: int
    bytes: int
    speedup: float | None
    sqnr_db: float | None
    verification: Verification
    layer_samples: int
    effect_samples: int
    worst_layers: list[LayerHarm]
    layers: list[LayerError]
    clipping: list[Clipping]
    operators: list[OperatorTime]
    notes: list[str]
    warnings: list[str]
    task: TaskFigure
    speedup_over_float32: float | None
    timing_is_noisy: bool | None
    _native: native.Comparison = field(compare=False)

    def html(self, *, samples: int = 0) -> str:
        """The report: one page that works offline. It shows the `samples` that changed most, up to 16."""
        return self._native.html(sample_count(samples))

    def _check_not_input(self, path: str) -> None:
        self._native.check_not_input("the report", path)


def compare(
    float_model: Model,
    quantized_model: Model,
    data: Data,
    *,
    progress: ProgressChoice = None,
    **options: Unpack[CompareOptions],
) -> Comparison:
    """Runs a float model and any tool's quantized form of it on the samples, and finds where the error comes from.

    The models, `data`, `progress` and the options are as for `quantize`. The quantized model may also be the path of
    OpenVINO IR. Both run on the runtime that it was made for.
    """
    settings = options_argument(options)
    floats, quantized = model_argument(float_model), model_argument(quantized_model)
    with Observer(progress) as observer:
        comparison = native.compare(floats, quantized, data_argument(data, floats, settings), settings, observer)
    return Comparison._read(*comparison.summary(), _native=comparison)
