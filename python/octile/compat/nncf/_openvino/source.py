"""An `openvino.Model` as a source: its names, its feeds, and the proof that its ONNX form computes the same."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
import openvino

from octile.compat.nncf._openvino.graph import Writer, refuse_model
from octile.compat.nncf._openvino.operators import OPERATORS
from octile.compat.nncf._sources import Source
from octile.compat.nncf.errors import ValidationError
from octile.compat.nncf.scopes import Graph, IgnoredScope

# 50 dB. Float32 sums in another order stay far below this, and 8 bits lie far above.
_LARGEST_ERROR_POWER = 1e-5
_IN_FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32"}


def _agree(expected: Any, actual: Any) -> bool:
    if expected.shape != actual.shape:
        return False
    expected, actual = (np.nan_to_num(each.astype(np.float64), posinf=0, neginf=0) for each in (expected, actual))
    return bool(np.sum((expected - actual) ** 2) <= _LARGEST_ERROR_POWER * np.sum(expected**2))


def _copy_notes(notes: Any, model: Any, path: list[str]) -> None:
    for key, entry in notes.items():
        value = entry.value if isinstance(entry, openvino.OVAny) else entry
        if hasattr(value, "items"):
            _copy_notes(value, model, [*path, key])
        else:
            model.set_rt_info(value, [*path, key])


class OpenVinoSource(Source):
    def __init__(self, original: Any) -> None:
        self._original = original
        self._writer = Writer(original, OPERATORS)
        self._core = openvino.Core()
        super().__init__(self._writer.model)

    def excluded(self, scope: IgnoredScope) -> list[str]:
        """Names and types are OpenVINO's."""
        ops = {op.get_friendly_name(): op for op in self._original.get_ordered_ops()}
        types = {name: op.get_type_name() for name, op in ops.items()}
        before = {name: [each.get_node().get_friendly_name() for each in op.input_values()] for name, op in ops.items()}
        ignored = Graph(types, before).ignored(scope)
        return [node for name in sorted(ignored) for node in self._writer.nodes_of.get(name, ())]

    def _place_of(self, key: Any) -> int:
        for place, port in enumerate(self._original.inputs):
            names = {key} if isinstance(key, str) else key.get_names() if hasattr(key, "get_names") else set()
            if (isinstance(key, int) and key == place) or names & port.get_names():
                return place
        raise ValidationError(f"a sample has the key {key!r}, which is none of the model's inputs")

    def _arrays(self, item: Any) -> list[Any]:
        """OpenVINO takes one array, a list of them, or a dict by name, index or port."""
        count = len(self._original.inputs)
        if isinstance(item, Mapping):
            values = [item[key] for key in sorted(item, key=self._place_of)]
        else:
            values = list(item) if isinstance(item, list | tuple) and (count > 1 or len(item) == 1) else [item]
        if len(values) != count:
            raise ValidationError(f"a sample has {len(values)} arrays, but the model takes {count}")
        arrays = (each.data if isinstance(each, openvino.Tensor) else each for each in values)
        types = (port.get_element_type().to_dtype() for port in self._original.inputs)
        return [np.asarray(array, kind) for array, kind in zip(arrays, types, strict=True)]

    def _prove(self, arrays: list[Any]) -> None:
        models = (self._original, self.in_kind(self.model))
        expected, actual = (self._core.compile_model(each, "CPU", _IN_FLOAT32)(arrays).to_tuple() for each in models)
        for place, pair in enumerate(zip(expected, actual, strict=True)):
            if not _agree(*pair):
                refuse_model(f"on the first sample, its output {place} comes out otherwise")

    def feeds(self, items: Iterator[Any]) -> Iterator[Any]:
        names = [value.name for value in self.model.graph.input]
        for index, item in enumerate(items):
            arrays = self._arrays(item)
            if index == 0:
                self._prove(arrays)
            yield dict(zip(names, arrays, strict=True))

    def in_kind(self, model: onnx.ModelProto) -> Any:
        converted, original = self._core.read_model(model.SerializeToString()), self._original
        for new, old in zip(converted.inputs + converted.outputs, original.inputs + original.outputs, strict=True):
            new.get_tensor().set_names(old.get_names())
            new.get_node().set_friendly_name(old.get_node().get_friendly_name())
            if not (layout := openvino.layout_helpers.get_layout(old)).empty:
                openvino.layout_helpers.set_layout(new, layout)
        converted.set_friendly_name(original.get_friendly_name())
        _copy_notes(original.get_rt_info(), converted, [])
        return converted

    def to_validate(self, model: onnx.ModelProto) -> Any:
        return self._core.compile_model(self.in_kind(model), "CPU")
