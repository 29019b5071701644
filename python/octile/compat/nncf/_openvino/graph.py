"""Writes an `openvino.Model` as an ONNX graph, one operation at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
import onnx
import openvino
import openvino.passes
from onnx import helper, numpy_helper

from octile.compat.nncf._sources import FROM_ONNX
from octile.compat.nncf.errors import UnsupportedModelError

_OPSET = 18
_IR_VERSION = 8
_TYPES = ("boolean", "f16", "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64")

# It returns the value that holds the operation's result, or one for each output.
Rule: TypeAlias = Callable[["Operation"], "str | list[str]"]


def refuse_model(reason: str) -> NoReturn:
    advice = FROM_ONNX.format(call="quantize", arguments="dataset")
    raise UnsupportedModelError(f"octile cannot write this openvino.Model as ONNX: {reason}. {advice}")


def _dtype_of(port: Any) -> np.dtype[Any]:
    if (kind := port.get_element_type()) not in [getattr(openvino.Type, name) for name in _TYPES]:
        refuse_model(f"{port.get_node().get_friendly_name()!r} has the type {kind.get_type_name()}")
    dtype: np.dtype[Any] = np.dtype(kind.to_dtype())
    return dtype


def _declared(name: str, port: Any) -> onnx.ValueInfoProto:
    shape = port.get_partial_shape()
    sizes = None if shape.rank.is_dynamic else [size.get_length() if size.is_static else None for size in shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(_dtype_of(port)), sizes)


def _key_of(port: Any) -> tuple[str, int]:
    return port.get_node().get_name(), port.get_index()


class Operation:
    """One of OpenVINO's operations, with the means to write its ONNX nodes."""

    def __init__(self, writer: Writer, op: Any) -> None:
        self._writer = writer
        self._op = op
        self.name: str = op.get_friendly_name()
        self.attributes: dict[str, Any] = op.get_attributes()
        self.inputs = [writer.values.get(_key_of(port), "") for port in op.input_values()]
        self.output_count: int = op.get_output_size()
        self.version = int(op.get_type_info().version_id.removeprefix("opset") or 0)

    def require(self, condition: object, what: str) -> None:
        if not condition:
            refuse_model(f"the {self._op.get_type_name()} {self.name!r} has {what}")

    def type_of(self, index: int | None = None) -> np.dtype[Any]:
        """Of an input, or else of the first output."""
        return _dtype_of(self._op.output(0) if index is None else self._op.input_value(index))

    def rank_of(self, index: int) -> int:
        rank = self._op.get_input_partial_shape(index).rank
        self.require(rank.is_static, "an input of unknown rank")
        return int(rank.get_length())

    def is_read(self, output: int) -> bool:
        return bool(self._op.output(output).get_target_inputs())

    def is_known(self, index: int) -> bool:
        return self.inputs[index] in self._writer.constants

    def known(self, index: int) -> Any:
        """The values of an input that must be constant."""
        self.require(self.is_known(index), f"a computed input {index}")
        return self._writer.constants[self.inputs[index]]

    def constant(self, values: Any, dtype: Any = np.int64) -> str:
        name = self._writer.fresh(f"{self.name}/constant")
        self._writer.constants[name] = np.asarray(values, dtype)
        return name

    def number(self, value: float) -> str:
        return self.constant(value, self.type_of())

    def nodes(self, op: str, inputs: Sequence[str], count: int, **attributes: Any) -> list[str]:
        name = self._writer.fresh(self.name)
        outputs = [self._writer.fresh(f"{name}:{index}") for index in range(count)]
        self._writer.nodes.append(helper.make_node(op, inputs, outputs, name, **attributes))
        self._writer.nodes_of.setdefault(self.name, []).append(name)
        return outputs

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.nodes(op, inputs, 1, **attributes)[0]

    def cast(self, value: str, dtype: Any) -> str:
        if value in self._writer.constants:
            return self.constant(self._writer.constants[value], dtype)
        return self.node("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def indices(self, index: int) -> str:
        """An input as the vector of int64 that ONNX wants for shapes and axes."""
        if self.is_known(index):
            return self.constant(self.known(index).reshape(-1))
        return self.node("Reshape", self.cast(self.inputs[index], np.int64), self.constant([-1]))


class Writer:
    """`model` is the result, and `nodes_of` has the names of the nodes that each operation became."""

    def __init__(self, original: Any, rules: Mapping[str, Rule]) -> None:
        if original.get_sinks():
            refuse_model("it keeps a state")
        folded = original.clone()
        passes = openvino.passes.Manager()
        passes.register_pass(openvino.passes.ConstantFolding())
        passes.run_passes(folded)

        self.nodes: list[onnx.NodeProto] = []
        self.nodes_of: dict[str, list[str]] = {}
        self.constants: dict[str, Any] = {}
        self.values: dict[tuple[str, int], str] = {}
        self._taken: set[str] = set()
        inputs = [_declared(self._name(port), port) for port in folded.inputs]
        for op in folded.get_ordered_ops():
            self._write(op, rules)
        outputs = [_declared(self.fresh(f"output{index}"), port) for index, port in enumerate(folded.outputs)]
        for output, result in zip(outputs, folded.get_results(), strict=True):
            value = self.values[_key_of(result.input_value(0))]
            self.nodes.append(helper.make_node("Identity", [value], [output.name], self.fresh(output.name)))

        read = {name for node in self.nodes for name in node.input}
        weights = [numpy_helper.from_array(array, name) for name, array in self.constants.items() if name in read]
        graph = helper.make_graph(self.nodes, "openvino", inputs, outputs, weights)
        self.model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)
        self.constants.clear()

    def fresh(self, wanted: str) -> str:
        name = wanted if wanted not in self._taken else f"{wanted}_{len(self._taken)}"
        self._taken.add(name)
        return name

    def _name(self, port: Any) -> str:
        name = self.values[_key_of(port)] = self.fresh(port.get_node().get_friendly_name())
        return name

    def _write(self, op: Any, rules: Mapping[str, Rule]) -> None:
        kind = op.get_type_name()
        if kind == "Constant":
            self.constants[self._name(op.output(0))] = np.array(op.data, _dtype_of(op.output(0)))
        elif kind in rules:
            made = rules[kind](Operation(self, op))
            for port, value in zip(op.outputs(), [made] if isinstance(made, str) else made, strict=False):
                self.values[_key_of(port)] = value
        elif kind not in ("Parameter", "Result"):
            refuse_model(f"there is no rule for the {kind} {op.get_friendly_name()!r}")
