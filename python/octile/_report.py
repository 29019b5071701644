"""The summaries of a run, read from the JSON that the command prints too."""

from __future__ import annotations

import abc
import functools
import html
import json
import types
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from octile._arguments import path_argument
from octile._core import compare as native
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


class Page(abc.ABC):
    """Has an HTML report, which notebooks show inline."""

    @abc.abstractmethod
    def html(self) -> str:
        """The report: one page that works offline."""

    def save_html(self, path: PathLike) -> None:
        """Writes the report atomically."""
        name = path_argument(path, "the report")
        self._check_not_input(name)
        native.check_html(name)
        native.save_html(self.html(), name)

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
    name: str
    sqnr_db: float
    cosine: float
    worst_part: str | None
    worst_part_db: float | None
    top1_agreement: float | None
    kl_divergence: float | None


@dataclass(frozen=True)
class Verification:
    runtime: str
    samples: int
    held_out: bool
    synthetic: bool
    outputs: list[OutputFidelity]
    sqnr_db: float
    float_ms: float | None
    quantized_ms: float | None
    speedup: float | None
    integer_layers_run: int | None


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
