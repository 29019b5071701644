"""One run of octile, as its options, a target and some edits to the result."""

from __future__ import annotations

import functools
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from octile._arguments import Model
from octile._data import Data
from octile._quantize import Result, quantize
from octile._scopes import Glob, OpType
from octile._statistics import Table
from octile.compat.onnxruntime import _models
from octile.compat.onnxruntime._checks import ExtraOptions
from octile.compat.onnxruntime._nodes import Nodes


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    nested = {key for key in changes if isinstance(changes[key], Mapping) and isinstance(base.get(key), Mapping)}
    return {**base, **changes, **{key: _merged(base[key], changes[key]) for key in nested}}


class Request:
    """`target` holds what differs from the built-in `onnxruntime` target, or from the caller's dict of settings."""

    def __init__(self, model: Model, extra_options: Mapping[str, Any] | None) -> None:
        self.model = model
        self.extra = ExtraOptions(extra_options)
        self.options: dict[str, Any] = {}
        self.edits: list[_models.Edit] = []
        self._chosen: set[str] | None = None
        self.ranges: Table | None = None
        self.target: dict[str, Any] = {"activations": {}, "operators": {}}
        self.own_options: dict[str, Any] = dict(self.extra.take("octile", {}))
        self._base = self.own_options.pop("target") if isinstance(self.own_options.get("target"), Mapping) else {}

    @functools.cached_property
    def nodes(self) -> Nodes:
        """Reads the model, so only what needs it asks."""
        return Nodes(self.model)

    def keep_to(self, chosen: set[str], forced: bool) -> None:
        """`forced` also quantizes the layers that would be slower or much less accurate."""
        self._chosen = chosen
        if not chosen:
            self.options["exclude"] = [Glob("*")]
            return
        split = {node.op for node in self.nodes.all if node.label not in chosen}
        whole = sorted({node.op for node in self.nodes.all} - split)
        self.options["include"] = [*map(OpType, whole), *sorted(chosen & self.nodes.matching(split))]
        self.options["quantize_all"] = forced

    def covers(self, label: str) -> bool:
        return label not in self.options["exclude"] if self._chosen is None else label in self._chosen

    def run(self, data: Data | None) -> Result:
        with tempfile.TemporaryDirectory(prefix="octile-") as folder:
            target = Path(folder, "onnxruntime.json")
            target.write_text(json.dumps(_merged({"based_on": "onnxruntime", **self._base}, self.target)))
            options: dict[str, Any] = {"target": target, **self.options}
            if self.ranges is not None:
                self.ranges.save(folder, "onnxruntime")
                options["ranges"] = Path(folder, "calibration.json")
            return quantize(self.model, data, **(options | self.own_options))
