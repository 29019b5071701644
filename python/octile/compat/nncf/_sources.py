"""The caller's model as ONNX, and the way back to its own kind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import onnx

from octile.compat.nncf.errors import UnsupportedBackendError, ValidationError
from octile.compat.nncf.scopes import Graph, IgnoredScope

FROM_ONNX = """Give the ONNX file that it came from, and convert the result:
    quantized = nncf.{call}(onnx.load("model.onnx"), {arguments})
    model = openvino.Core().read_model(quantized.SerializeToString())"""
_HOW_TO_EXPORT = {
    "openvino": FROM_ONNX.format(call="compress_weights", arguments="mode=mode"),
    "torch": "Export it with torch.onnx.export(model, example, 'model.onnx'), and pass onnx.load('model.onnx')",
}


def _packages_of(model: object) -> list[str]:
    return [kind.__module__.partition(".")[0] for kind in type(model).__mro__]


def label_of(node: onnx.NodeProto) -> str:
    """For octile's scopes, which find a node without a name by its output."""
    return str(node.name or next(filter(None, node.output)))


class Source:
    """An `onnx.ModelProto`."""

    def __init__(self, model: Any) -> None:
        if not isinstance(model, onnx.ModelProto):
            known = [_HOW_TO_EXPORT[each] for each in _packages_of(model) if each in _HOW_TO_EXPORT]
            advice = known[0] if known else "Pass onnx.load(path)"
            raise UnsupportedBackendError(f"the model must be an onnx.ModelProto, not {type(model).__name__}. {advice}")
        self.model = model

    def excluded(self, scope: IgnoredScope) -> list[str]:
        """NNCF's names cover the main graph's unnamed nodes too, and its inputs and outputs."""
        if scope == IgnoredScope():
            return []
        graph = self.model.graph
        nodes = {node.name or f"{node.op_type}_nncf_{index}": node for index, node in enumerate(graph.node)}
        if len(nodes) < len(graph.node):
            name, count = Counter(node.name for node in graph.node if node.name).most_common(1)[0]
            raise ValidationError(f"ignored_scope needs unique node names, but {count} nodes are called {name!r}")
        weights = {tensor.name for tensor in graph.initializer}
        fed = [value.name for value in graph.input if value.name not in weights]
        writers = {value: f"nncf_model_input_{index}" for index, value in enumerate(fed)}
        reads: dict[str, list[str]] = {name: [] for name in writers.values()}
        reads |= {f"nncf_model_output_{index}": [value.name] for index, value in enumerate(graph.output)}
        for name, node in nodes.items():
            writers.update({value: name for value in node.output if value})
            reads[name] = list(node.input)
        before = {name: [writers[each] for each in values if each in writers] for name, values in reads.items()}
        ignored = Graph({name: node.op_type for name, node in nodes.items()}, before).ignored(scope)
        return [label_of(node) for name, node in nodes.items() if name in ignored]

    def feeds(self, items: Iterator[Any]) -> Iterator[Any]:
        return items

    def in_kind(self, model: onnx.ModelProto) -> Any:
        """As the kind of model that the caller gave."""
        return model

    def to_validate(self, model: onnx.ModelProto) -> Any:
        """As NNCF gives it to `validation_fn`."""
        return model


def source_of(model: object) -> Source:
    if "openvino" not in _packages_of(model) or not hasattr(model, "get_ordered_ops"):
        return Source(model)
    from octile.compat.nncf._openvino.source import OpenVinoSource

    return OpenVinoSource(model)
