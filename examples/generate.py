"""Stores a decoder's weights in 4 bits, then lets it answer a question. Needs `pip install octile[examples]`.

The folder holds model.onnx, exported with a key-value cache, and tokenizer.json. generate_export.py makes one.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

import octile

CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
ENDS = ("<|im_end|>", "<|endoftext|>")


def generate(model: Path, prompt: list[int], most: int) -> Iterator[int]:
    """Takes the likeliest token each time. After the first step, only the newest token is fed."""
    session = onnxruntime.InferenceSession(model)
    inputs = {each.name: each for each in session.get_inputs()}
    pasts = [name for name in inputs if name.startswith("past")]
    cache = [np.zeros((1, inputs[name].shape[1], 0, inputs[name].shape[3]), np.float32) for name in pasts]
    new, total = prompt, len(prompt)
    for _ in range(most):
        feed = {
            "input_ids": np.array([new]),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(total - len(new), total)[None],
        } | dict(zip(pasts, cache, strict=True))
        logits, *cache = session.run(None, {name: feed[name] for name in inputs})
        new, total = [int(logits[0, -1].argmax())], total + 1
        yield new[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--question", default="What is the capital of France, and what is it known for?")
    parser.add_argument("--text", type=Path, help="to calibrate on; Python's own manual unless given")
    parser.add_argument("--samples", type=int, default=16)
    parser.add_argument("--tokens", type=int, default=60, help="the longest answer")
    arguments = parser.parse_args()

    model, small = arguments.folder / "model.onnx", arguments.folder / "model.int4.onnx"
    tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json"))
    samples = octile.text_samples(model, arguments.text or topics.values(), tokenizer, count=arguments.samples)
    result = octile.quantize(model, samples, mode="weights4")
    result.save(small)
    print(result.report)

    ends, answer = {tokenizer.token_to_id(end) for end in ENDS}, []
    for token in generate(small, tokenizer.encode(CHAT.format(arguments.question)).ids, arguments.tokens):
        if token in ends:
            break
        answer.append(token)
    print(f"\n> {arguments.question}\n{tokenizer.decode(answer)}")


if __name__ == "__main__":
    main()
