"""Reads plain text, JSON Lines, JSON, CSV and TSV into texts, pairs of texts and conversations."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from exchange import Refusal, counted, notes, warnings

# The usual names of a text, and of the two texts of a pair.
_SINGLES = ("text", "sentence", "content", "document", "passage")
_PAIRS = (
    ("text", "text_pair"),
    ("query", "passage"),
    ("query", "document"),
    ("query", "text"),
    ("query", "positive"),
    ("question", "answer"),
    ("question", "context"),
    ("question", "passage"),
    ("sentence1", "sentence2"),
    ("text1", "text2"),
    ("premise", "hypothesis"),
)
_ROWS_STUDIED = 200
_MOST_TITLE_LINES = 10
_FILE_NAME = re.compile(r"\S.{0,200}\.(txt|md|jsonl?|csv|tsv|wav|flac|jpe?g|png)", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """One text, two for a pair, or a conversation. Only running text may be cut into several samples."""

    texts: tuple[str, ...] = ()
    messages: list[Any] | None = None
    runs_on: bool = False


def _named_keys(keys: list[str]) -> tuple[int, ...]:
    """The places of the keys that have a usual name, in either case."""
    lower = [key.strip().lower() for key in keys]
    for names in (*_PAIRS, *((name,) for name in _SINGLES)):
        if all(name in lower for name in names):
            return tuple(map(lower.index, names))
    return ()


def _entry_of_record(record: Any, where: str, asked: list[str]) -> Entry:
    if isinstance(record, dict):
        keys = list(record)
        if missing := [key for key in asked if key not in record]:
            raise Refusal(f"{where} has no key '{missing[0]}', only {', '.join(keys)}. Mend --text-columns")
        chosen = asked or (["messages"] if "messages" in record else [keys[at] for at in _named_keys(keys)])
        if not chosen:
            raise Refusal(f"{where} has no 'text' or 'messages', only {', '.join(keys)}. Name one with --text-columns")
        record = record[chosen[0]] if len(chosen) == 1 else [record[key] for key in chosen]
    elif asked:
        raise Refusal(f"--text-columns has no effect on {where}, which has no keys. Leave it out")
    if record is None or isinstance(record, str):
        return Entry((record or "",))
    if isinstance(record, list) and len(record) == 2 and all(isinstance(each, str) for each in record):
        return Entry(tuple(record))
    if isinstance(record, list) and record and all(isinstance(each, dict) and "role" in each for each in record):
        return Entry(messages=record)
    raise Refusal(f"{where} holds no text, pair of texts, or list of messages that each have a 'role'")


def _json_entries(content: str, name: str, asked: list[str]) -> Iterator[Entry]:
    """JSON Lines, or one list. A record may span lines, as when an editor has indented it."""
    decoder, records = json.JSONDecoder(strict=False), []
    gap = re.compile(r"[\s\ufeff]*")
    at = gap.match(content).end()
    while at < len(content):
        try:
            record, at = decoder.raw_decode(content, at)
        except json.JSONDecodeError as error:
            raise Refusal(f"line {error.lineno} of '{name}' is not valid JSON: {error.msg}. Mend it") from error
        except RecursionError as error:
            raise Refusal(f"'{name}' is nested too deeply to hold texts") from error
        records.append(record)
        at = gap.match(content, at).end()
    if len(records) == 1 and isinstance(only := records[0], list):
        # In JSON Lines, a list of strings is one pair and a list of messages is one conversation.
        is_one = all(isinstance(each, str) or (isinstance(each, dict) and "role" in each) for each in only)
        records = records if is_one and name.lower().endswith(("l", "ndjson")) else only
    for number, record in enumerate(records, 1):
        yield _entry_of_record(record, f"record {number} of '{name}'", asked)


def _from_header(content: str, name: str, asked: list[str]) -> str:
    """Without a title or remarks above the line that names the columns."""
    lines = content.split("\n", _MOST_TITLE_LINES + 1)
    for above, line in enumerate(lines[: _MOST_TITLE_LINES + 1]):
        cells = [cell.strip(' "') for cell in re.split("[,;\t|]", line)]
        is_named = not "".join(asked).isdigit() and set(asked) <= set(cells) if asked else _named_keys(cells)
        if is_named and all(len(cell.split()) <= 3 for cell in cells):
            if any(each.strip() for each in lines[:above]):
                notes.append(f"left out {counted(above, 'line')} above the header of '{name}'")
            return "\n".join(lines[above:])
    return content


def _rows(content: str, name: str, asked: list[str]) -> list[list[str]]:
    """Split by the separator that gives the most rows the first one's number of cells."""
    csv.field_size_limit(min(sys.maxsize, 2**31 - 1))
    stated = re.match(r"sep=(.)\n", content)
    content = _from_header(content[stated.end() :] if stated else content, name, asked)
    readings = []
    for separator in stated[1] if stated else "\t" if name.lower().endswith(".tsv") else ",;\t|":
        # Many TSV files quote nothing, and their texts may start with a quotation mark.
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE)[: 2 if separator == "\t" else 1]:
            try:
                cells = csv.reader(
                    io.StringIO(content), delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True
                )
                rows = [row for row in cells if any(cell.strip() for cell in row)]
            except csv.Error:
                continue
            uneven = [number for number, row in enumerate(rows, 1) if len(row) != len(rows[0])]
            readings.append((bool(uneven), not rows or len(rows[0]) == 1, len(readings), uneven, rows))
    if not readings:
        raise Refusal(f"'{name}' has a quotation mark that is not closed. Save it again as CSV, or as JSON Lines")
    *_, uneven, rows = min(readings, key=lambda each: (len(each[3]) * 2 > len(each[4]), each[1], each[0], each[2]))
    if uneven:
        raise Refusal(
            f"row {uneven[0]} of '{name}' has {counted(len(rows[uneven[0] - 1]), 'cell')}, and its first row "
            f"{len(rows[0])}. Put texts that hold the separator in quotation marks"
        )
    return rows


def _is_prose(cell: str) -> bool:
    """Several words, or letters of a script that needs no spaces. Labels, numbers and dates are neither."""
    return sum(map(str.isalpha, cell)) > 3 and (" " in cell.strip() or any(ord(letter) >= 0xE00 for letter in cell))


def _text_columns(rows: list[list[str]], name: str, asked: list[str]) -> tuple[tuple[int, ...], bool]:
    """Their places, and whether the first row is a header."""
    header = [cell.strip() for cell in rows[0]]
    numbers = [str(number) for number in range(1, len(header) + 1)]
    if unknown := [each for each in asked if each not in header + numbers]:
        raise Refusal(f"'{name}' has no column '{unknown[0]}'. Its first row is: {', '.join(header)[:200]}")
    if asked and not set(asked) <= set(numbers):
        return tuple((header if each in header else numbers).index(each) for each in asked), True
    if not asked and (named := _named_keys(header)):
        return named, True
    studied = rows[1 : _ROWS_STUDIED + 1] or rows
    prose = tuple(at for at in range(len(header)) if 2 * sum(_is_prose(row[at]) for row in studied) > len(studied))
    columns = tuple(map(numbers.index, asked)) or prose or ((0,) if len(header) == 1 else ())
    if len(columns) not in (1, 2):
        raise Refusal(
            f"'{name}' has {len(columns)} columns that look like text. Name the right one, or two for pairs, with "
            "--text-columns"
        )
    return columns, len(rows) > 1 and set(columns) <= set(prose) and not any(_is_prose(header[at]) for at in columns)


def _table_entries(content: str, name: str, asked: list[str]) -> Iterator[Entry]:
    if not (rows := _rows(content, name, asked)):
        return
    columns, has_header = _text_columns(rows, name, asked)
    if len(rows[0]) > len(columns) and not asked:
        names = [f"'{rows[0][at].strip()}'" if has_header else str(at + 1) for at in columns]
        notes.append(f"the texts are column {' and '.join(names)} of '{name}'; --text-columns names others")
    for row in rows[has_header:]:
        yield Entry(tuple(row[at] for at in columns))


def _plain_entries(content: str, name: str, by_line: bool) -> Iterator[Entry]:
    lines = [line.rstrip() for line in content.replace("\ufeff", "").strip().split("\n")]
    first = [line for line in lines[:_ROWS_STUDIED] if line]
    if 2 * sum(bool(_FILE_NAME.fullmatch(line)) for line in first) > len(first):
        raise Refusal(f"'{name}' holds paths, such as '{first[0]}', where texts are expected. Give their folder")
    for text in lines if by_line else ["\n".join(lines)]:
        yield Entry((text,), runs_on=True)


def read_entries(files: list[dict[str, str]], asked: list[str], by_line: bool) -> list[Entry]:
    """Each file has its `name` for messages, and the `path` of its text as UTF-8."""
    entries: list[Entry] = []
    for file in files:
        name, content = file["name"], Path(file["path"]).read_text(encoding="utf-8")
        ending = Path(name).suffix.lower()
        if ending in (".json", ".jsonl", ".ndjson") or re.match(r'\s*\{\s*"', content):
            entries += _json_entries(content, name, asked)
        elif ending in (".csv", ".tsv"):
            entries += _table_entries(content, name, asked)
        elif asked:
            raise Refusal(
                f"--text-columns has no effect on '{name}', which is plain text. End its name in .csv or .tsv"
            )
        else:
            entries += _plain_entries(content, name, by_line)
    stripped = [Entry(tuple(text.strip() for text in each.texts), each.messages, each.runs_on) for each in entries]
    kept = [each for each in stripped if each.messages or all(each.texts)]
    if empty := sum(not each.runs_on for each in entries) - sum(not each.runs_on for each in kept):
        warnings.append(f"skipped {counted(empty, 'record')} with an empty text")
    return kept
