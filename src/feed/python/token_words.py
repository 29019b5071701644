"""Turns what decoders wrote into words, without case or punctuation, as word error rates count them."""

import re
from pathlib import Path
from typing import Any

from exchange import serve
from tokenizer_files import TokenizerFiles


def _answer(request: dict[str, Any], _: Path) -> dict[str, Any]:
    texts = TokenizerFiles(request["tokenizer"]).tokenizer.decode_batch(request["texts"])
    # In Chinese and Japanese each character counts as a word.
    return {"words": [re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+(?:'\w+)?", text.lower()) for text in texts]}


if __name__ == "__main__":
    serve(_answer)
