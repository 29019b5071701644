"""Small pretrained models, fetched by name, and real photos and sentences for them."""

import re
from importlib import resources

import builders
import numpy as np
import onnx
from harness import ROOT
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.numpy import load_file
from tokenizers import Tokenizer

MINILM = "Xenova/all-MiniLM-L6-v2"
PHOTOS = ["astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg", "ihc.png"]


class Timm(builders.Builder):
    """Lays out a network around timm's published weights, as its ONNX export would, without PyTorch."""

    def __init__(self, name):
        super().__init__()
        self.tensors = load_file(hf_hub_download(f"timm/{name}", "model.safetensors"))

    def has(self, layer):
        return f"{layer}.weight" in self.tensors

    def parameters(self, layer, *kinds):
        return [self.constant(self.tensors[key]) for kind in kinds if (key := f"{layer}.{kind}") in self.tensors]

    def convolve(self, x, layer, norm=None, stride=1):
        outputs, inputs, side, _ = self.tensors[f"{layer}.weight"].shape
        attributes = {"strides": [stride] * 2, "pads": [side // 2] * 4, "group": outputs if inputs == 1 else 1}
        x = self.node("Conv", x, *self.parameters(layer, "weight", "bias"), name=layer, **attributes)
        if norm is None:
            return x
        return self.node(
            "BatchNormalization", x, *self.parameters(norm, "weight", "bias", "running_mean", "running_var")
        )

    def classify(self, x, layer):
        return self.model(
            self.node("Gemm", self.node("Flatten", x), *self.parameters(layer, "weight", "bias"), transB=1)
        )


def resnet18():
    net = Timm("resnet18.a1_in1k")
    x = net.node("Relu", net.convolve(net.input("image", [1, 3, 224, 224]), "conv1", "bn1", 2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        stride = 2 if net.has(f"{block}.downsample.0") else 1
        branch = net.node("Relu", net.convolve(x, f"{block}.conv1", f"{block}.bn1", stride))
        branch = net.convolve(branch, f"{block}.conv2", f"{block}.bn2")
        skip = x if stride == 1 else net.convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = net.node("Relu", net.node("Add", branch, skip))
    return net.classify(net.node("GlobalAveragePool", x), "fc")


def mobilenet_v3():
    net = Timm("mobilenetv3_large_100.ra_in1k")
    x = net.node("HardSwish", net.convolve(net.input("image", [1, 3, 224, 224]), "conv_stem", "bn1", 2))
    branch = net.node("Relu", net.convolve(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1"))
    x = net.node("Add", x, net.convolve(branch, "blocks.0.0.conv_pw", "blocks.0.0.bn2"))
    for stage, index in ((stage, index) for stage in range(1, 6) for index in range(4)):
        block, activation = f"blocks.{stage}.{index}", "Relu" if stage < 3 else "HardSwish"
        if not net.has(f"{block}.conv_pw"):
            continue
        y = net.node(activation, net.convolve(x, f"{block}.conv_pw", f"{block}.bn1"))
        y = net.node(activation, net.convolve(y, f"{block}.conv_dw", f"{block}.bn2", 1 if index or stage == 4 else 2))
        if net.has(f"{block}.se.conv_reduce"):
            gate = net.node("Relu", net.convolve(net.node("GlobalAveragePool", y), f"{block}.se.conv_reduce"))
            y = net.node("Mul", y, net.node("HardSigmoid", net.convolve(gate, f"{block}.se.conv_expand"), alpha=1 / 6))
        y = net.convolve(y, f"{block}.conv_pwl", f"{block}.bn3")
        x = net.node("Add", x, y) if index else y
    x = net.node("GlobalAveragePool", net.node("HardSwish", net.convolve(x, "blocks.6.0.conv", "blocks.6.0.bn1")))
    return net.classify(net.node("HardSwish", net.convolve(x, "conv_head")), "classifier")


def minilm():
    return onnx.load(hf_hub_download(MINILM, "onnx/model.onnx"))


def photo_crops(count):
    """Seeded crops of the photos that come with scikit-image."""
    random, feeds = np.random.default_rng(0), []
    for index in range(count):
        with Image.open(resources.files("skimage") / "data" / PHOTOS[index % len(PHOTOS)]) as photo:
            side = min(photo.size) * random.uniform(0.5, 1)
            left, top = (random.uniform(0, length - side) for length in photo.size)
            crop = photo.convert("RGB").resize((224, 224), Image.BILINEAR, (left, top, left + side, top + side))
        pixels = (np.asarray(crop) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        feeds.append({"image": pixels.transpose(2, 0, 1)[None].astype(np.float32)})
    return feeds


def passages(count):
    """Runs of 20 words from the licence, which never changes."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.no_padding()
    words = re.findall(r"\S+", (ROOT / "LICENSE").read_text("utf-8"))
    encoded = [tokenizer.encode(" ".join(words[start : start + 20])) for start in range(0, 20 * count, 20)]
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return [{name: np.array([getattr(each, field)]) for name, field in fields.items()} for each in encoded]
