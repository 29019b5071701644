"""`evaluate` and what it returns."""

from __future__ import annotations

import builtins
from dataclasses import dataclass
from typing import TYPE_CHECKING

from octile._arguments import Model, model_argument, options_argument
from octile._core import evaluate as native
from octile._data import Data, data_argument
from octile._observer import Observer, ProgressChoice
from octile._options import DataOptions, PathLike, Task
from octile._report import Summary

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Evaluation", "evaluate"]


class EvaluateOptions(DataOptions, total=False):
    task: Task | None
    max_drop: float | None


@dataclass(frozen=True)
class Agreement:
    """How well a result agrees with the float model's own answers. `interval` lies around `value`."""

    metric: str
    value: float
    interval: list[float]
    others: dict[str, float]


@dataclass(frozen=True)
class ModelEvaluation:
    """One result. `interval` is the paired 95% interval of `difference`, and `drop` is above 0 for a worse result."""

    model: str
    runtime: str
    float: builtins.float
    quantized: builtins.float
    difference: builtins.float
    interval: list[builtins.float]
    drop: builtins.float
    others: dict[str, dict[str, builtins.float]]
    agreement: Agreement
    sqnr_db: builtins.float


@dataclass(frozen=True, repr=False)
class Evaluation(ModelEvaluation, Summary):
    """The first result's figures, and all in `results`. `print` gives the command's summary."""

    float_model: str
    task: str
    metric: str
    unit: str
    labelled: bool
    samples: int
    results: list[ModelEvaluation]
    notes: list[str]
    warnings: list[str]

    __repr__ = Summary.__repr__


def evaluate(
    float_model: Model,
    results: Model | list[Model] | tuple[Model, ...],
    data: Data,
    labels: PathLike | None = None,
    *,
    progress: ProgressChoice = None,
    **options: Unpack[EvaluateOptions],
) -> Evaluation:
    """Measures the task's own metric, such as top-1 or mAP, for a float model and one or several quantized forms of it.

    Without `labels`, the float model's answers stand for the truth. Raises `LimitError` if a result drops further than
    `max_drop`. The models, `data`, `progress` and the other options are as for `quantize`.
    """
    settings = options_argument({**options, "labels": labels} if labels is not None else options)
    floats = model_argument(float_model)
    models = [model_argument(each) for each in (results if isinstance(results, list | tuple) else [results])]
    with Observer(progress) as observer:
        summary = native.evaluate(floats, models, data_argument(data, floats, settings), settings, observer)
    return Evaluation._read(*summary)
