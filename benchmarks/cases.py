"""The models that are measured: where each comes from, what it reads, and how it is judged."""

import functools
from dataclasses import dataclass
from typing import Literal

import lookalikes
from samples import Images, Sentences
from sources import Source, built, built_by_genai, downloaded, exported, exported_by_optimum

# Every tool reads tensors from .npz files. The other two kinds are folders, whose data octile reads itself.
Kind = Literal["tensors", "decoder", "speech"]


@dataclass(frozen=True)
class Case:
    title: str
    source: Source | None = None  # None where the user must bring the model
    data: str | None = None  # the option that names it
    inputs: Images | Sentences | None = None
    counts: tuple[int, ...] = (32,)  # samples to calibrate on; with several, the result of median SQNR is reported
    long_count: int = 256  # the same, where only calibration is timed
    repeats: int = 3  # of each tool, where the default effort is timed
    held_out: int = 32
    scored: int = 0  # labelled samples for the task's metric
    onnxruntime_peer: str = "ort-percentile"  # the better of its quantizers for this kind of model
    runtimes: tuple[str, ...] = ("onnxruntime", "openvino")
    kind: Kind = "tensors"


_MEAN, _STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_IMAGENET = Images(mean=_MEAN, std=_STD, preset="imagenet")
_SIGNED = Images("stretch", mean=(127.5,), std=(127.5,), preset="signed")
_SEVERAL_COUNTS = (16, 24, 32, 48, 64)  # for a model whose result swings with the samples
_MINILM = "Xenova/all-MiniLM-L6-v2"
_BERT_WORDS = Sentences(_MINILM)  # DistilBERT has the same vocabulary

_classifier = functools.partial(Case, data="imagenet", inputs=_IMAGENET)
_detector = functools.partial(Case, data="coco")
_encoder = functools.partial(Case, data="sst2", inputs=_BERT_WORDS, counts=(128,), onnxruntime_peer="ort-dynamic")
_lookalike = functools.partial(Case, data="imagenet", inputs=Images())

CASES = {
    "resnet18": _classifier("ResNet-18", exported("timm", "resnet18.a1_in1k"), scored=500),
    "resnet50": _classifier(
        "ResNet-50",
        exported("timm", "resnet50.a1_in1k"),
        counts=(128,),
        long_count=300,
        repeats=1,
        held_out=16,
        scored=300,
    ),
    "mobilenetv3": _classifier("MobileNetV3", exported("timm", "mobilenetv3_large_100.ra_in1k"), scored=1000),
    "vit_base": _classifier(
        "ViT-Base",
        exported("image-classifier", "google/vit-base-patch16-224"),
        inputs=_SIGNED,
        long_count=32,
        scored=200,
        onnxruntime_peer="ort-dynamic",
    ),
    "yolov5n": _detector("YOLOv5n", inputs=Images("letterbox", size=(640, 640), preset="yolo"), held_out=16, scored=80),
    "yolox_nano": _detector("YOLOX-Nano", inputs=Images("corner", std=(1,), bgr=True, preset="yolox"), scored=80),
    "nanodet": _detector("NanoDet", inputs=Images("stretch", mean=_MEAN[::-1], std=_STD[::-1], bgr=True)),
    "yunet": _detector("YuNet", inputs=Images("stretch", std=(1,), bgr=True, size=(256, 320)), counts=_SEVERAL_COUNTS),
    "detr": _detector(
        "DETR",
        exported("detector", "facebook/detr-resnet-50"),
        inputs=Images("stretch", mean=_MEAN, std=_STD),
        counts=_SEVERAL_COUNTS,
        held_out=16,
        onnxruntime_peer="ort-dynamic",
        runtimes=("onnxruntime",),
    ),
    "minilm": _encoder("MiniLM", downloaded(_MINILM)),
    "distilbert_sst2": _encoder(
        "DistilBERT",
        exported("text-classifier", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"),
        counts=(64,),
        scored=436,
    ),
    "smollm2": Case(
        "SmolLM2-135M", built_by_genai("HuggingFaceTB/SmolLM2-135M-Instruct"), "text", scored=12, kind="decoder"
    ),
    "whisper": Case(
        "Whisper-tiny",
        exported_by_optimum("openai/whisper-tiny", "automatic-speech-recognition-with-past"),
        "speech",
        counts=(6,),
        scored=6,
        kind="speech",
    ),
    "detector640": _lookalike("640×640 detector", built(lookalikes.detector)),
    "restorer512": _lookalike("512×512 restorer", built(lookalikes.restorer), inputs=_SIGNED, counts=(4,), repeats=1),
    "deep_residual": _lookalike("Deep residual network", built(lookalikes.deep_residual)),
    "chain_1000": _lookalike("Short chain", built(lambda: lookalikes.chain(1000)), counts=(16,)),
    "chain_10000": _lookalike("Long chain", built(lambda: lookalikes.chain(10000)), counts=(16,), repeats=1),
}


def case_named(name: str) -> Case:
    """A model that the user adds has the usual settings."""
    return CASES.get(name) or Case(name)
