"""`quantize`, `dry_run` and what they return."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from octile._arguments import Model, model_argument, options_argument, path_argument
from octile._core import inspect as native_plans
from octile._core import quantize as native
from octile._core.plan import Decision, Plan, Quantizer, Site
from octile._data import Data, data_argument
from octile._observer import Observer, ProgressChoice
from octile._options import Options, PathLike
from octile._report import Page, Preview, Report, sample_count

if TYPE_CHECKING:
    import onnx
    from typing_extensions import Unpack

__all__ = ["Decision", "Plan", "Quantizer", "Result", "Site", "dry_run", "quantize"]


class Result(Page):
    """A quantized model with its plan and its report."""

    def __init__(self, result: native.Result, progress: ProgressChoice = None) -> None:
        self._native = result
        self._progress = progress
        self._pages: dict[int, str] = {}

    @functools.cached_property
    def report(self) -> Report:
        """Size, speed and fidelity. `print` gives the command's summary."""
        return Report._read(*self._native.report())

    @functools.cached_property
    def plan(self) -> Plan:
        """Every decision, site and quantizer."""
        return self._native.plan()

    def save(self, path: PathLike) -> None:
        """Writes it atomically. `.xml` gives OpenVINO IR, `.kmodel` nncase's format, and any other ending ONNX.

        It refuses to replace a file that the run read, unless `path` is the float model's own.
        """
        with Observer(self._progress) as observer:
            self._native.save(path_argument(path, "the output"), observer)

    def save_plan(self, path: PathLike) -> None:
        """Writes the plan as JSON to edit and `apply` again, with its scales and weights in `path` + ".data"."""
        native_plans.save_plan(self._native, path_argument(path, "the plan"))

    def html(self, *, samples: int = 0) -> str:
        """The report: one page that works offline. The first call measures each layer, which takes some seconds.

        The page shows the `samples` that changed most, up to 16. By default it holds none of the data.
        """
        count = sample_count(samples)
        if count not in self._pages:
            with Observer(self._progress) as observer:
                self._pages[count] = self._native.html(observer, count)
        return self._pages[count]

    def _check_not_input(self, path: str) -> None:
        self._native.check_not_input("the report", path)

    def to_bytes(self) -> bytes:
        """The serialised ONNX model. Over 2 GB, only `save` works."""
        return self._native.to_bytes()

    def to_onnx(self) -> onnx.ModelProto:
        """Needs the onnx package."""
        try:
            import onnx
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError("to_onnx() needs 'pip install onnx'; save() and to_bytes() do not") from error
        return onnx.load_model_from_string(self.to_bytes())

    def __repr__(self) -> str:
        return repr(self.report)


def quantize(
    model: Model, data: Data | None = None, *, progress: ProgressChoice = None, **options: Unpack[Options]
) -> Result:
    """Quantizes an ONNX model, then compares it with the float one and times both.

    Args:
        model: A path, serialised bytes or an `onnx.ModelProto`.
        data: A path as for `--data`, a stack of samples, or any iterable of arrays, tuples or dicts. An iterable is
            read lazily and once, on this thread.
        progress: Whether to show bars, or a function that takes each `Progress`. By default, terminals and notebooks
            get bars.
        **options: The command's flags, with underscores: `target="openvino"`, `max_memory="2GB"`.

    Raises:
        InputError: An option, the model or a sample is bad.
        LimitError: A limit or a requested quality cannot be met.
    """
    settings = options_argument(options)
    source = model_argument(model)
    with Observer(progress) as observer:
        return Result(native.quantize(source, data_argument(data, source, settings), settings, observer), progress)


def dry_run(model: Model, *, progress: ProgressChoice = None, **options: Unpack[Options]) -> Preview:
    """Shows what each scope rule matches, the plan and the memory needed, without data."""
    with Observer(progress) as observer:
        return Preview._read(*native.dry_run(model_argument(model), options_argument(options), observer))
