"""Exports a pretrained model from Hugging Face to ONNX, in an environment of its own: export.py KIND NAME OUTPUT."""

import sys
from typing import Any

import timm
import torch
import transformers

_DETECTOR_SIZE = (320, 416)


class _Detector(torch.nn.Module):  # type: ignore[misc]
    """Gives only the scores and the boxes, not the hidden states."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.inner = transformers.AutoModelForObjectDetection.from_pretrained(name, attn_implementation="eager")

    def forward(self, image: Any) -> Any:
        found = self.inner(image)
        return found.logits, found.pred_boxes


def _load(kind: str, name: str) -> tuple[Any, dict[str, Any]]:
    """The model and an example of its inputs."""
    image = torch.zeros(1, 3, 224, 224)
    if kind == "timm":
        return timm.create_model(name, pretrained=True), {"image": image}
    if kind == "detector":
        return _Detector(name), {"image": torch.zeros(1, 3, *_DETECTOR_SIZE)}
    plain = {"attn_implementation": "eager"}
    if kind == "image-classifier":
        return transformers.AutoModelForImageClassification.from_pretrained(name, **plain), {"image": image}
    tokens = torch.ones(1, 16, dtype=torch.int64)
    mask = (torch.arange(16) < 12).long()[None]  # some padding, or the tracer may drop the mask
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, **plain)
    return model, {"input_ids": tokens, "attention_mask": mask}


def main(kind: str, name: str, output: str) -> None:
    model, example = _load(kind, name)
    torch.onnx.export(
        model.eval(),
        tuple(example.values()),
        output,
        input_names=list(example),
        output_names=["logits", "boxes"] if kind == "detector" else ["logits"],
        dynamic_axes={key: {1: "tokens"} for key in example if key != "image"},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
