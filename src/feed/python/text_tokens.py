"""Turns a corpus into samples of tokens, spread evenly over it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from corpus import Entry, read_entries
from exchange import Refusal, counted, notes, serve, spread, warnings
from tokenizer_files import TokenizerFiles

# Long texts are cut into pieces of about 16 samples, so that only those which are chosen need be tokenized.
_LETTERS_FOR_EACH_TOKEN = 64


def _pieces(text: str, size: int) -> Iterator[str]:
    start = 0
    while len(text) - start > 2 * size:
        gap = text.find(" ", start + size, start + 2 * size)
        end = gap if gap >= 0 else start + size
        yield text[start:end]
        start = end
    yield text[start:]


def _units(entries: list[Entry], request: dict[str, Any]) -> Iterator[Entry]:
    """What is tokenized in one call."""
    for entry in entries:
        if entry.messages or (len(entry.texts) == 2 and request["pairs"]):
            yield entry
        elif request["decoder"]:
            size = _LETTERS_FOR_EACH_TOKEN * request["length"]
            yield from (Entry((piece,), runs_on=True) for piece in _pieces("\n".join(entry.texts), size))
        elif entry.runs_on:
            size = _LETTERS_FOR_EACH_TOKEN * request["length"]
            yield from (Entry((piece,), runs_on=True) for piece in _pieces(entry.texts[0], size))
        else:
            yield from (Entry((text,)) for text in entry.texts)


def _samples(unit: Entry, files: TokenizerFiles, length: int) -> list[Any]:
    texts = (files.render(unit.messages),) if unit.messages else unit.texts
    # JSON may hold half of a surrogate pair, which the tokenizer refuses.
    encoded = files.tokenizer.encode(
        *(text.encode(errors="replace").decode() for text in texts), add_special_tokens=not unit.messages
    )
    # A long text's last few tokens would make a sample with hardly any context.
    rest = [each for each in encoded.overflowing if 2 * len(each) >= length] if unit.runs_on else []
    return [each for each in (encoded, *rest) if len(each) > 0]


def _answer(request: dict[str, Any], _: Path) -> dict[str, Any]:
    files = TokenizerFiles(request["tokenizer"])
    length, count = request["length"], request["count"]
    entries = read_entries(request["files"], request["columns"], by_line=not request["decoder"])
    units = list(_units(entries, request))
    if length < files.tokenizer.num_special_tokens_to_add(request["pairs"]) + 1 + request["pairs"]:
        raise Refusal(f"--sample-length {length} leaves no room beside the tokenizer's special tokens. Raise it")
    files.tokenizer.enable_truncation(length)
    samples = spread([each for unit in spread(units, count) for each in _samples(unit, files, length)], count)
    if not samples:
        raise Refusal(f"'{request['name']}' holds no text. Give some like that which the model will see")
    tokens = sum(map(len, samples))
    unknown = files.tokenizer.token_to_id(getattr(files.tokenizer.model, "unk_token", None) or "")
    if (lost := sum(each.ids.count(unknown) for each in samples)) > tokens / 4:
        warnings.append(
            f"the tokenizer knows no word for {100 * lost // tokens}% of the tokens. Is it the model's own?"
        )
    kinds = {"conversation" if unit.messages else "pair" if len(unit.texts) == 2 else "text" for unit in units}
    kind = kinds.pop() if len(kinds) == 1 else "text"
    notes.append(f"'{request['name']}' gave {counted(len(samples), kind)}, of {counted(tokens, 'token')} in all")
    return {
        "samples": [{"ids": each.ids, "types": each.type_ids} for each in samples],
        "vocabulary": max(files.tokenizer.get_vocab().values()) + 1,
        "pairs": kind == "pair",
    }


if __name__ == "__main__":
    serve(_answer)
