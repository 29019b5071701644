"""The data that the user names: what to calibrate on, other data to judge by, and its labels."""

import csv
import os
import re
from dataclasses import dataclass
from pathlib import Path

# For each option: its arguments, and what they are.
OPTIONS = {
    "imagenet": (("PHOTOS", "OTHER_PHOTOS", "LABELS"), "photos to calibrate on, others, and the others' classes"),
    "coco": (("PHOTOS", "OTHER_PHOTOS", "JSON"), "photos to calibrate on, others, and the others' boxes"),
    "sst2": (("TSV", "OTHER_TSV"), "sentences to calibrate on, and others with their labels"),
    "text": (("FILE",), "plain prose: its first half calibrates, and its second half judges"),
    "speech": (("RECORDINGS", "OTHER_RECORDINGS"), "English speech to calibrate on, and more to judge by"),
}


@dataclass(frozen=True)
class Material:
    calibration: Path
    validation: Path
    labels: Path


def photos_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if re.search(r"(?i)\.(jpe?g|png)$", path.name))


def sentences_in(table: Path) -> list[str]:
    """The first column, below its heading."""
    with table.open(encoding="utf-8", errors="replace", newline="") as file:
        return [row[0] for row in csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE) if row][1:]


def _fault(kind: str, word: str) -> str | None:
    if kind.endswith(("PHOTOS", "RECORDINGS")):
        if not os.path.isdir(word):
            return "is not a folder"
        return "holds no JPEG or PNG photos" if kind.endswith("PHOTOS") and not photos_in(Path(word)) else None
    if not (os.path.isfile(word) or (kind == "LABELS" and os.path.isdir(word))):
        return "is not a file"
    return "holds no sentences" if kind.endswith("TSV") and not sentences_in(Path(word)) else None


def material(option: str, words: list[str]) -> Material:
    """The last path given stands for those that the option does not take."""
    for kind, word in zip(OPTIONS[option][0], words, strict=True):
        if fault := _fault(kind, word):
            raise ValueError(f"--{option}: {word!r} {fault}")
    paths = [Path(word).absolute() for word in words]
    return Material(*(paths + paths[-1:] * 2)[:3])
