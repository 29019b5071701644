"""NNCF's ways to leave nodes float. They resolve here, because its patterns are Python's and its names its own."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from octile.compat.nncf.errors import ValidationError


@dataclass
class Subgraph:
    """Every node on a path from one of `inputs` to one of `outputs`, ends included."""

    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)


@dataclass
class IgnoredScope:
    """The nodes that any rule matches. Patterns go to `re.match`. With `validate`, each rule must match something."""

    names: list[str] = field(default_factory=list)
    patterns: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    subgraphs: list[Subgraph] = field(default_factory=list)
    validate: bool = True


Scope = IgnoredScope  # its name since NNCF 3.5


def _reachable(starts: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    pending = list(starts)
    seen = set(pending)
    while pending:
        found = set(edges.get(pending.pop(), ())) - seen
        seen |= found
        pending += found
    return seen


class Graph:
    """Nodes under NNCF's names, each with its type and the nodes that it reads."""

    def __init__(self, types: Mapping[str, str], before: Mapping[str, list[str]]) -> None:
        self.names = set(before)
        self._types = types
        self._before = before
        self._after: dict[str, list[str]] = defaultdict(list)
        for name, earlier in before.items():
            for writer in earlier:
                self._after[writer].append(name)

    def between(self, subgraph: Subgraph) -> set[str]:
        for name in (*subgraph.inputs, *subgraph.outputs):
            if name not in self.names:
                raise ValidationError(f"ignored_scope: a Subgraph ends at {name!r}, and the model has no such node")
        return _reachable(subgraph.inputs, self._after) & _reachable(subgraph.outputs, self._before)

    def matching(self, pattern: str) -> set[str]:
        try:
            return set(filter(re.compile(pattern).match, self.names))
        except re.error as error:
            raise ValidationError(f"ignored_scope: {pattern!r} is not a regular expression: {error}") from error

    def of_type(self, op: str) -> set[str]:
        return {name for name, kind in self._types.items() if kind == op}

    def ignored(self, scope: IgnoredScope) -> set[str]:
        for rules in ("names", "patterns", "types"):
            if isinstance(getattr(scope, rules), str):
                raise ValidationError(f"ignored_scope.{rules} must be a list, not one string")
        matches = {
            **{f"the name {name!r}": {name} & self.names for name in scope.names},
            **{f"the pattern {pattern!r}": self.matching(pattern) for pattern in scope.patterns},
            **{f"the type {op!r}": self.of_type(op) for op in scope.types},
            **{repr(subgraph): self.between(subgraph) for subgraph in scope.subgraphs},
        }
        if scope.validate and (unmatched := [rule for rule, names in matches.items() if not names]):
            raise ValidationError(
                f"ignored_scope: no node matches {', '.join(unmatched)}. Correct the rule, or pass validate=False"
            )
        return set().union(*matches.values())
