"""The exchange with feed/child.cc: a request and an answer, as two JSON files in the folder that is the argument."""

import importlib
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

Item = TypeVar("Item")

notes: list[str] = []
warnings: list[str] = []


class Refusal(Exception):
    """Bad input, in words for the user."""


def library(name: str, extra: str) -> Any:
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise Refusal(
            f"reading {extra} needs the package '{name.partition('.')[0]}', which {sys.executable} cannot import "
            f"({error}). Run: pip install 'octile[{extra}]'"
        ) from error


def read_settings(path: Path) -> dict[str, Any]:
    """A JSON object, or an empty one if there is no such file."""
    if not path.is_file():
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise Refusal(f"cannot read '{path}': {error}. Restore the model's own file") from error


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count`, evenly from all."""
    return list(items) if len(items) <= count else [items[index * len(items) // count] for index in range(count)]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def serve(answer: Callable[[dict[str, Any], Path], dict[str, Any]]) -> None:
    folder = Path(sys.argv[1])
    try:
        result = answer(json.loads((folder / "request.json").read_bytes()), folder)
    except Refusal as refusal:
        result = {"refusal": str(refusal)}
    content = json.dumps(result | {"notes": notes, "warnings": warnings}, ensure_ascii=False)
    (folder / "answer.json").write_text(content, encoding="utf-8", errors="replace")
