"""Ways to name nodes, for `exclude=`, `include=` and `overrides=`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias

from octile._errors import InputError

Method: TypeAlias = Literal[
    "auto", "minmax", "percentile", "mse", "entropy", "no_clip", "l2", "kld_m0", "kld_m1", "kld_m2", "cdf"
]


@dataclass(frozen=True)
class Glob:
    """The nodes whose names match a pattern such as `/head/*`."""

    pattern: str


@dataclass(frozen=True)
class Regex:
    """The nodes whose names match a regular expression."""

    pattern: str


@dataclass(frozen=True)
class OpType:
    """The nodes of one operator, such as `Softmax`."""

    op: str


@dataclass(frozen=True, init=False)
class Between:
    """Every node on a path from any of `firsts` to any of `lasts`, ends included."""

    firsts: tuple[str, ...]
    lasts: tuple[str, ...]

    def __init__(self, firsts: str | Iterable[str], lasts: str | Iterable[str]) -> None:
        for side, names in (("firsts", firsts), ("lasts", lasts)):
            object.__setattr__(self, side, (names,) if isinstance(names, str) else tuple(sorted(names)))


Selector: TypeAlias = str | Glob | Regex | OpType | Between
Scope: TypeAlias = Selector | Iterable[Selector]


@dataclass(frozen=True)
class Override:
    """Other settings for some nodes. A str may start with `glob:`, `regex:`, `type:`, `between:` or `tensor:`."""

    nodes: Scope
    _: KW_ONLY
    precision: Literal["float", "weights4", "weights8", "dynamic", "int8", "int16"] | None = None
    granularity: Literal["tensor", "channel", "block"] | None = None
    method: Method | None = None
    range: tuple[float, float] | None = None


def _selectors(option: str, scope: object) -> list[Selector]:
    items = list(scope) if isinstance(scope, Iterable) and not isinstance(scope, str | bytes) else [scope]
    selectors: list[Selector] = []
    for item in items:
        if not isinstance(item, str | Glob | Regex | OpType | Between):
            raise InputError(f"{option}: expected names, Glob, Regex, OpType or Between, not {type(item).__name__}")
        selectors.append(item)
    return selectors


def scope_options(option: str, scope: object) -> list[tuple[str, object]]:
    """`exclude` or `include` as the library's options, which hold one kind of rule each."""
    rules: list[tuple[str, object]] = []
    for selector in _selectors(option, scope):
        if isinstance(selector, Glob):
            rules.append((f"{option}_glob", selector.pattern))
        elif isinstance(selector, Regex):
            rules.append((f"{option}_regex", selector.pattern))
        elif isinstance(selector, OpType):
            rules.append((f"{option}_type", selector.op))
        elif isinstance(selector, Between):
            rules.append((f"{option}_between", selector))
        else:
            rules.append((option, selector))
    if option == "include" and not rules:
        raise InputError("include is empty, so nothing would be quantized; pass None to quantize everything")
    return rules


def _override_nodes(selector: Selector) -> list[str]:
    if isinstance(selector, Glob):
        return [f"glob:{selector.pattern}"]
    if isinstance(selector, Regex):
        return [f"regex:{selector.pattern}"]
    if isinstance(selector, OpType):
        return [f"type:{selector.op}"]
    if isinstance(selector, Between):
        return [f"between:{first}:{last}" for first in selector.firsts for last in selector.lasts]
    return [selector]


def override_rules(override: Override) -> list[dict[str, object]]:
    """One of the library's overrides for each selector."""
    settings = {key: getattr(override, key) for key in ("precision", "granularity", "method", "range")}
    names = [name for selector in _selectors("Override", override.nodes) for name in _override_nodes(selector)]
    if not names:
        raise InputError("an Override names no nodes")
    return [{"nodes": name, **settings} for name in names]
