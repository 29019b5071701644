"""The summaries of a run, read from the JSON that the command prints too."""

from __future__ import annotations

import abc
import functools
import html
import json
import numbers
import types
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from octile._arguments import path_argument
from octile._core import compare as native
from octile._errors import InputError
from octile._options import PathLike

_Summary = TypeVar("_Summary", bound="Summary")
_hints = functools.cache(get_type_hints)


def _build(kind: Any, value: Any) -> Any:
    if value is None:
        return None
    if get_origin(kind) is types.UnionType:
        return _build(get_args(kind)[0], value)
    if get_origin(kind) is list:
        return [_build(get_args(kind)[0], item) for item in value]
    if isinstance(kind, type) and is_dataclass(kind):
        hints = _hints(kind)
        return kind(**{each.name: _build(hints[each.name], value[each.name]) for each in fields(kind)})
    return value


@dataclass(frozen=True, repr=False)
class Summary:
    """Prints as the command's text. A subclass's fields are filled from the JSON members of the same names."""

    _text: str = field(compare=False)
    _json: str = field(compare=False)

    @classmethod
    def _read(cls: type[_Summary], text: str, json_text: str, **more: object) -> _Summary:
        summary: _Summary = _build(cls, {**json.loads(json_text), "_text": text, "_json": json_text, **more})
        return summary

    def __repr__(self) -> str:
        return self._text.rstrip("\n")

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        result: dict[str, Any] = json.loads(self._json)
        return result


def sample_count(samples: int) -> int:
    """Checks the `samples` of a report."""
    if (
        isinstance(samples, bool)
        or not isinstance(samples, numbers.Integral)
        or not 0 <= samples <= native.MOST_SAMPLES
    ):
        raise InputError(f"samples takes a whole number from 0 to {native.MOST_SAMPLES}, not {samples!r}")
    return int(samples)


class Page(abc.ABC):
    """Has an HTML report, which notebooks show inline."""

    @abc.abstractmethod
    def html(self, *, samples: int = 0) -> str:
        """The report: one page that works offline. It shows the `samples` that changed most, up to 16."""

    def save_html(self, path: PathLike, *, samples: int = 0) -> None:
        """Writes the report atomically."""
        name = path_argument(path, "the report")
        self._check_not_input(name)
        native.check_html(name)
        native.save_html(self.html(samples=samples), name)

    @abc.abstractmethod
    def _check_not_input(self, path: str) -> None:
        """Raises if the report would replace a file that the run read."""

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts apart from the notebook's, and from other reports.
        return (
            '<iframe title="octile report" sandbox="allow-scripts" allow="clipboard-write" '
            f'style="width: 100%; height: 900px; border: 0" srcdoc="{html.escape(self.html())}"></iframe>'
        )


@dataclass(frozen=True)
class LayerCounts:
    integer: int
    weights_only: int
    floating: int


@dataclass(frozen=True)
class OutputFidelity:
    """`sqnr_db` and `cosine` are None if the output was not compared."""

    name: str
    sqnr_db: float | None
    cosine: float | None
    worst_part: str | None
    worst_part_db: float | None
    top1_agreement: float | None
    kl_divergence: float | None
    compared: bool = True
    is_signal: bool = True


@dataclass(frozen=True)
class TaskFigure:
    """How well the answers agree with the float model's, with a 95% interval. Both are None if none was compared."""

    name: str
    metric: str
    value: float | None
    interval: list[float] | None
    samples: int


@dataclass(frozen=True)
class DecodingTime:
    """A decoder's time for one new token."""

    float_ms: float
    quantized_ms: float
    speedup: float
    cached_tokens: int


@dataclass(frozen=True)
class Timing:
    """How the models were timed. `float32_ms` is None where the runtime computes floats in float32 by default."""

    threads: int
    inputs: str
    rounds: int
    spread: float
    busy: bool
    noisy: bool
    float_type: str
    float32_ms: float | None
    decoding: DecodingTime | None


@dataclass(frozen=True)
class Verification:
    runtime: str
    samples: int
    held_out: bool
    synthetic: bool
    outputs: list[OutputFidelity]
    sqnr_db: float | None
    float_ms: float | None
    quantized_ms: float | None
    speedup: float | None
    integer_layers_run: int | None
    poor: bool = False
    other_metrics: dict[str, float] = field(default_factory=dict)
    timing: Timing | None = None


@dataclass(frozen=True)
class RefinementOutcome:
    name: str
    kept: bool
    detail: str


@dataclass(frozen=True)
class LayerHarm:
    node: str
    sqnr_db: float


@dataclass(frozen=True)
class Candidate:
    """A result that the run could have given. `flags` give it, and are empty for the result itself."""

    name: str
    flags: str
    speedup: float
    sqnr_db: float | None
    task: TaskFigure | None


@dataclass(frozen=True)
class WeightGroup:
    """The constants that are stored alike, for one reason. Only those of more than 8 bits have a reason and names."""

    form: str
    bytes: int
    weights: int
    reason: str
    names: list[str]


@dataclass(frozen=True)
class RuntimeNeed:
    """The oldest version of the target's runtime that loads the result, and what in the result needs it."""

    runtime: str
    version: str
    reason: str


@dataclass(frozen=True)
class WidthShare:
    """The share of the multiply-adds in "int8", "fp8", "int16" or "float". `weight_bits` is 0 in float."""

    width: str
    weight_bits: int
    share: float


@dataclass(frozen=True)
class Compilation:
    """What the vendor's compiler made of the result. The two figures are of its simulator and of octile's own check."""

    compiler: str
    chip: str
    refusal: str
    on_cpu: list[str]
    samples: int
    simulated_db: float | None
    expected_db: float | None


@dataclass(frozen=True)
class StageTime:
    stage: str
    seconds: float


@dataclass(frozen=True, repr=False)
class Report(Summary):
    """What a run made, and how good it is. Sizes are in bytes."""

    model: str
    target: str
    mode: str
    effort: str
    method: str
    float_bytes: int
    bytes: int
    speedup: float | None
    sqnr_db: float | None
    layers: LayerCounts
    samples: int
    samples_available: int | None
    verification: Verification | None
    refinements: list[RefinementOutcome]
    worst_layers: list[LayerHarm]
    notes: list[str]
    warnings: list[str]
    stages: list[StageTime]
    seconds: float
    peak_memory: int
    task: TaskFigure | None = None
    speedup_over_float32: float | None = None
    timing_is_noisy: bool | None = None
    candidates: list[Candidate] = field(default_factory=list)
    weights: list[WeightGroup] = field(default_factory=list)
    needs: RuntimeNeed | None = None
    widths: list[WidthShare] = field(default_factory=list)
    compilation: Compilation | None = None


@dataclass(frozen=True)
class RuleMatch:
    rule: str
    nodes: list[str]


@dataclass(frozen=True)
class PlannedNode:
    name: str
    op: str
    precision: str
    reason: str


@dataclass(frozen=True, repr=False)
class Preview(Summary):
    """What a run would do, found without data. Sizes are in bytes."""

    target: str
    layers: LayerCounts
    memory_needed: int
    memory_allowed: int
    shapes_known: bool
    rules: list[RuleMatch]
    nodes: list[PlannedNode]
