"""NNCF's ways to leave nodes float. They resolve here, because its patterns are Python's and its names its own."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import onnx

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


def _reachable(starts: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    pending = list(starts)
    seen = set(pending)
    while pending:
        found = set(edges.get(pending.pop(), ())) - seen
        seen |= found
        pending += found
    return seen


class _Graph:
    """The main graph under NNCF's names, which cover unnamed nodes and the model's inputs and outputs too."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes = {node.name or f"{node.op_type}_nncf_{index}": node for index, node in enumerate(graph.node)}
        if len(self.nodes) < len(graph.node):
            name, count = Counter(node.name for node in graph.node if node.name).most_common(1)[0]
            raise ValidationError(f"ignored_scope needs unique node names, but {count} nodes are called {name!r}")
        weights = {tensor.name for tensor in graph.initializer}
        fed = [value.name for value in graph.input if value.name not in weights]
        writers = {value: f"nncf_model_input_{index}" for index, value in enumerate(fed)}
        reads = {f"nncf_model_output_{index}": [value.name] for index, value in enumerate(graph.output)}
        self.names = {*self.nodes, *writers.values(), *reads}
        for name, node in self.nodes.items():
            writers.update({value: name for value in node.output if value})
            reads[name] = list(node.input)
        self._before = {name: [writers[each] for each in values if each in writers] for name, values in reads.items()}
        self._after: dict[str, list[str]] = defaultdict(list)
        for name, earlier in self._before.items():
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
        return {name for name, node in self.nodes.items() if node.op_type == op}


def excluded_nodes(scope: IgnoredScope | None, model: onnx.ModelProto) -> list[str]:
    """For octile's `exclude`, which finds a node without a name by its output."""
    if scope is None:
        return []
    if not isinstance(scope, IgnoredScope):
        raise ValidationError(f"ignored_scope must be an octile.compat.nncf.IgnoredScope, not {type(scope)}")
    for rules in ("names", "patterns", "types"):
        if isinstance(getattr(scope, rules), str):
            raise ValidationError(f"ignored_scope.{rules} must be a list, not one string")
    graph = _Graph(model.graph)
    matches = {
        **{f"the name {name!r}": {name} & graph.names for name in scope.names},
        **{f"the pattern {pattern!r}": graph.matching(pattern) for pattern in scope.patterns},
        **{f"the type {op!r}": graph.of_type(op) for op in scope.types},
        **{repr(subgraph): graph.between(subgraph) for subgraph in scope.subgraphs},
    }
    if scope.validate and (unmatched := [rule for rule, names in matches.items() if not names]):
        raise ValidationError(
            f"ignored_scope: no node matches {', '.join(unmatched)}. Correct the rule, or pass validate=False"
        )
    ignored = set().union(*matches.values())
    return [node.name or next(filter(None, node.output)) for name, node in graph.nodes.items() if name in ignored]
