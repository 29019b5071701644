"""A suite's rows as a JSON file, with what they were measured on. A run can go on from it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench import Row


def is_ours(row: Row) -> bool:
    return str(row["tool"]).startswith("octile")


@dataclass
class Record:
    setting: dict[str, str]  # rows belong together only if all of this is equal
    command: str
    about: str | None
    seconds: dict[str, float] = field(default_factory=dict)  # what each finished case took
    rows: list[Row] = field(default_factory=list)

    def is_done(self, case: str) -> bool:
        """A case in which octile failed is worth another try."""
        return case in self.seconds and not any(r["failure"] for r in self.rows if r["case"] == case and is_ours(r))

    def forget(self, cases: Sequence[str]) -> None:
        self.rows = [row for row in self.rows if row["case"] not in cases]
        self.seconds = {case: seconds for case, seconds in self.seconds.items() if case not in cases}

    def add(self, case: str, rows: list[Row], seconds: float) -> None:
        self.forget([case])
        self.rows += [{"case": case} | row for row in rows]
        self.seconds[case] = seconds


def difference(one: dict[str, str], other: dict[str, str]) -> str | None:
    keys = (key for key in one | other if one.get(key) != other.get(key))
    return next((f"{key} {one.get(key)!r} and {other.get(key)!r}" for key in keys), None)


def read(folder: Path, suite: str) -> Record | None:
    path = folder / f"{suite}.json"
    if not path.exists():
        return None
    try:
        return Record(**json.loads(path.read_text(encoding="utf-8")))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} does not hold results of benchmarks/run; measure that suite again") from error


def write(folder: Path, suite: str, record: Record) -> None:
    """Whole or not at all, since a run may be cut short at any moment."""
    unfinished = folder / f"{suite}.part"
    unfinished.write_text(json.dumps(asdict(record), indent=1) + "\n", encoding="utf-8")
    unfinished.replace(folder / f"{suite}.json")
