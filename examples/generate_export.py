"""Exports a Hugging Face decoder to ONNX with a key-value cache, for generate.py. Needs torch, transformers and onnx.

usage: python generate_export.py FOLDER [NAME]
"""

import sys
from pathlib import Path

import torch
import transformers


class WithCache(torch.nn.Module):
    """Takes and gives the cache as plain tensors, a key and a value for each layer."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, position_ids: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, layer)
        places = torch.arange(attention_mask.shape[1])
        seen = (places[None, :] <= places[past[0].shape[2] :, None]) & attention_mask[:, None, None, :].bool()
        mask = torch.where(seen, 0.0, torch.finfo(torch.float32).min)
        logits = self.model(input_ids, mask, position_ids, past_key_values=cache, use_cache=True).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def export(name: str, folder: Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager", dtype=torch.float32)
    config = model.config
    caches = [f"{layer}.{role}" for layer in range(config.num_hidden_layers) for role in ("key", "value")]
    past = torch.zeros(1, config.num_key_value_heads, 2, config.head_dim)
    inputs = {
        "input_ids": (torch.ones(1, 3, dtype=torch.int64), {0: "batch", 1: "sequence"}),
        "attention_mask": (torch.ones(1, 5, dtype=torch.int64), {0: "batch", 1: "total_sequence"}),
        "position_ids": (torch.arange(2, 5)[None], {0: "batch", 1: "sequence"}),
    } | {f"past_key_values.{cache}": (past.clone(), {0: "batch", 2: "past_sequence"}) for cache in caches}
    outputs = {"logits": {0: "batch", 1: "sequence"}} | {
        f"present.{cache}": {0: "batch", 2: "total_sequence"} for cache in caches
    }
    folder.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        WithCache(model).eval(),
        tuple(tensor for tensor, _ in inputs.values()),
        folder / "model.onnx",
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes={name: axes for name, (_, axes) in inputs.items()} | outputs,
        opset_version=17,
        dynamo=False,
    )
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    export(sys.argv[2] if len(sys.argv) == 3 else "HuggingFaceTB/SmolLM2-135M-Instruct", Path(sys.argv[1]))
