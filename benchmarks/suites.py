"""Every suite, with the cases that it runs unless told otherwise."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import suite_cost
from bench import Bench, Row
from cases import Kind
from suite_compat import EXAMPLES, compat
from suite_devices import qnn, qnn_lack, rknn, rknn_lack
from suite_language import fp4, language
from suite_memory import memory, memory_modes
from suite_quality import quality, refinements
from suite_speech import speech
from suite_speed import rewrites, tune


@dataclass(frozen=True)
class Suite:
    measure: Callable[[Bench, str], Iterable[Row]]
    cases: tuple[str, ...]
    kind: Kind = "tensors"
    repeats: bool = False  # whether it times several runs of each tool
    scores: bool = False  # whether it judges results on held-out samples
    lack: Callable[[], str | None] = lambda: None  # what it needs and this machine does not have


_CLASSIFIERS = ("resnet18", "resnet50", "mobilenetv3")
_DETECTORS = ("yolov5n", "yolox_nano", "nanodet", "yunet", "detr")

# `cost` comes before the suites that judge its results.
PUBLISHED = {
    "calibration": Suite(suite_cost.calibration, ("detector640", "resnet50"), repeats=True),
    "cost": Suite(suite_cost.cost, (*_CLASSIFIERS, "yolov5n", "minilm"), repeats=True),
    "html": Suite(suite_cost.html, ("resnet18",), repeats=True),
    "scaling": Suite(suite_cost.scaling, ("resnet18",), repeats=True),
    "large": Suite(suite_cost.large, ("restorer512",), repeats=True),
    "depth": Suite(suite_cost.depth, ("chain_1000", "chain_10000"), repeats=True),
    "memory": Suite(memory, ("resnet18", "minilm")),
    "quality": Suite(quality, (*_CLASSIFIERS, *_DETECTORS, "minilm", "distilbert_sst2"), scores=True),
    "refinements": Suite(refinements, ("resnet18", "yolox_nano", "minilm"), scores=True),
    "language": Suite(language, ("smollm2",), kind="decoder", scores=True),
    "speech": Suite(speech, ("whisper",), kind="speech", scores=True),
    "qnn": Suite(qnn, ("resnet18", "mobilenetv3", "yolov5n"), lack=qnn_lack),
    "rknn": Suite(rknn, ("resnet18", "mobilenetv3"), lack=rknn_lack),
}
DIAGNOSTICS = {
    "memory_modes": Suite(memory_modes, ("resnet18", "resnet50", "minilm", "distilbert_sst2")),
    "tune": Suite(tune, ("mobilenetv3", "yolox_nano", "minilm"), scores=True),
    "rewrites": Suite(rewrites, ("mobilenetv3", "yolov5n", "yolox_nano", "nanodet", "yunet", "minilm")),
    "fp4": Suite(fp4, ("smollm2",), kind="decoder", scores=True),
    "compat": Suite(compat, tuple(EXAMPLES)),
}
SUITES = PUBLISHED | DIAGNOSTICS
