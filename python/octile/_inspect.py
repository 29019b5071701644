"""Looking into a quantized model, and applying a saved plan."""

from __future__ import annotations

import json
import numbers
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from octile._arguments import Model, model_argument, options_argument, path_argument
from octile._core import inspect as native
from octile._core.plan import Decision, Plan, Quantizer
from octile._data import Data, data_argument
from octile._errors import InputError
from octile._observer import Observer, ProgressChoice
from octile._options import Options, PathLike
from octile._quantize import Result
from octile._report import WeightGroup

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Finding", "Inspection", "SavedPlan", "apply", "draw", "inspect", "load_plan", "save_plan"]

_LARGEST_NUMBER = 2**31 - 1


class Finding(NamedTuple):
    rule: str
    node: str
    message: str


class Inspection:
    """What a quantized model holds. `print` gives the command's text.

    Attributes:
        plan: Every site, quantizer and decision of the model.
        quantizers: Those that `at` or `quantizer` asked for, or all.
        decisions: Likewise.
        violations: Where `target` would refuse the model, or compute wrongly.
        unfused: What `target` would run in float.
        weights: Where the model's bytes go, most first.
    """

    def __init__(self, inspection: native.Inspection) -> None:
        self._native = inspection
        self.plan: Plan = inspection.plan()
        quantizers, decisions = self.plan.quantizers, self.plan.decisions
        self.quantizers: list[Quantizer] = [quantizers[index] for index in inspection.quantizers()]
        self.decisions: list[Decision] = [decisions[index] for index in inspection.decisions()]
        self.violations = [Finding(*each) for each in inspection.violations()]
        self.unfused = [Finding(*each) for each in inspection.unfused()]

    @property
    def weights(self) -> list[WeightGroup]:
        return [WeightGroup(**each) for each in self.to_dict()["weights"]]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        result: dict[str, Any] = json.loads(self._native.json())
        return result

    def __repr__(self) -> str:
        return self._native.text().rstrip("\n")


class SavedPlan:
    """A plan as it was saved, and the changes made to it since. Add to the changes freely.

    Attributes:
        plan: As it was saved.
        precisions: Changes by node name, such as "float".
        ranges: Changes by tensor name, as (low, high).
    """

    def __init__(self, saved: native.SavedPlan) -> None:
        self._native = saved
        self.plan: Plan = saved.plan()
        self.precisions = saved.precisions()
        self.ranges = saved.ranges()

    def __repr__(self) -> str:
        return f"SavedPlan({self.plan!r}, precisions={self.precisions}, ranges={self.ranges})"


def _name(what: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise InputError(f"{what} must be a name, not {value!r}")
    return value


def _number(what: str, value: object) -> int | None:
    if value is None:
        return None
    if not isinstance(value, numbers.Integral) or not 0 <= int(value) <= _LARGEST_NUMBER:
        raise InputError(f"{what} must be a whole number from 0, not {value!r}")
    return int(value)


def _model(model: Model | Result) -> str | bytes:
    return model.to_bytes() if isinstance(model, Result) else model_argument(model)


def _range(name: str, ends: Any) -> tuple[float, float]:
    try:
        low, high = ends
        return float(low), float(high)
    except (TypeError, ValueError) as error:
        raise InputError(f"the range of {name!r} must be two numbers, not {ends!r}") from error


def inspect(
    model: Model | Result, *, at: str | None = None, quantizer: int | None = None, target: PathLike | None = None
) -> Inspection:
    """Reads the quantizers and decisions of a model from any tool, without running it.

    Args:
        model: A path, serialised bytes, an `onnx.ModelProto` or a `Result`.
        at: Only what concerns this tensor or node.
        quantizer: Only this one, by its number.
        target: Whose rules to check: a built-in name, or the path of a target file.
    """
    place = "" if at is None else _name("at", at)
    rules = "" if target is None else path_argument(target, "the target")
    return Inspection(native.inspect(_model(model), place, _number("quantizer", quantizer), rules))


def draw(
    model: Model | Result,
    path: PathLike | None = None,
    *,
    around: str | None = None,
    depth: int | None = None,
    format: Literal["svg", "dot"] | None = None,
) -> str | None:
    """Draws a model with its quantizers, whole or up to `depth` links (3 by default) around a node or tensor.

    Writes to `path`, whose ending is .svg or .dot. Without one it returns the text, as SVG unless `format` says "dot".
    """
    if format not in (None, "svg", "dot"):
        raise InputError(f"format must be 'svg' or 'dot', not {format!r}")
    if path is not None and format is not None:
        raise InputError("format has no effect with a path, whose ending picks the format; leave it out")
    file = None if path is None else path_argument(path, "the output")
    centre = "" if around is None else _name("around", around)
    return native.draw(_model(model), file, format == "dot", centre, _number("depth", depth))


def save_plan(result: Result, path: PathLike) -> None:
    """Writes the result's plan as JSON to read and edit, with its scales and rounded weights in `path` + ".data"."""
    native.save_plan(result._native, path_argument(path, "the plan"))


def load_plan(path: PathLike) -> SavedPlan:
    """Reads what `save_plan` or `--save-plan` wrote, with the edits made to the file."""
    return SavedPlan(native.load_plan(path_argument(path, "the plan")))


def apply(
    model: Model,
    plan: SavedPlan | PathLike,
    data: Data | None = None,
    *,
    progress: ProgressChoice = None,
    **options: Unpack[Options],
) -> Result:
    """Quantizes the float model by a saved plan, without calibration.

    `data` only serves the final check, so `options` may set just how to read it, the resources and `no_verify`.

    Raises:
        InputError: The plan is another model's, or a change to it cannot be honoured.
    """
    saved = plan if isinstance(plan, SavedPlan) else load_plan(plan)
    precisions = {_name("a node", node): _name("a precision", word) for node, word in saved.precisions.items()}
    ranges = {_name("a tensor", name): _range(name, ends) for name, ends in saved.ranges.items()}
    settings = options_argument(options)
    source = model_argument(model)
    with Observer(progress) as observer:
        samples = data_argument(data, source, settings)
        return Result(native.apply(source, saved._native, precisions, ranges, samples, settings, observer), progress)
