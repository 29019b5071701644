"""Finds the nodes that ONNX Runtime's lists of names and operators mean."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from octile._arguments import Model
from octile._errors import OctileWarning
from octile.compat.onnxruntime import _models
from octile.compat.onnxruntime._checks import names


class Node(NamedTuple):
    label: str  # what octile's scopes call it
    name: str
    op: str
    inputs: list[str]
    outputs: list[str]
    in_body: bool


def _labels(nodes: list[Any]) -> Iterator[str]:
    """A nameless node is found by its output. Bodies can repeat a name, and octile calls a second `n` `n_0`."""
    taken, seen = {node.name for node in nodes}, set()
    for node in nodes:
        label = node.name or next(filter(None, node.output))
        if node.name and label in seen:
            label = next(name for index in itertools.count() if (name := f"{node.name}_{index}") not in taken)
            taken.add(label)
        seen.add(node.name)
        yield label


class Nodes:
    """A model's nodes without its weights. Every query gives labels."""

    def __init__(self, model: Model) -> None:
        graphs = list(_models.graphs_of(_models.load(model, weights=False)))
        found = [(node, graph is not graphs[0]) for graph in graphs for node in graph.node if any(node.output)]
        labels = _labels([node for node, _ in found])
        self.all = [
            Node(label, node.name, node.op_type, [*node.input], [*node.output], in_body)
            for label, (node, in_body) in zip(labels, found, strict=True)
        ]
        self.weight_ranks = {tensor.name: len(tensor.dims) for graph in graphs for tensor in graph.initializer}
        self.tables = {n.label for n in self.all if n.op == "Gather" and self.weight_ranks.get(n.inputs[0]) == 2}

    def matching(self, ops: Iterable[str]) -> set[str]:
        wanted = set(ops)
        return {node.label for node in self.all if node.op in wanted}

    def named(self, given: Iterable[str] | None, argument: str) -> set[str]:
        """As in ONNX Runtime, '' means every nameless node, and a name that the model lacks means none."""
        wanted = set(names(given))
        by_name = {node.name for node in self.all}
        writers = {output: node.label for node in self.all for output in node.outputs if output not in by_name}
        if unknown := sorted(wanted - by_name - writers.keys() - {""}):
            shown = ", ".join(map(repr, unknown[:3])) + (" and more" if unknown[3:] else "")
            warnings.warn(f"{argument} names {shown}, but the model has no such node", OctileWarning, stacklevel=2)
        found = {node.label for node in self.all if node.name in wanted}
        return found | {writers[name] for name in wanted - {""} if name in writers}
