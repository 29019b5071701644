"""The help, the Python types and docs/options.md follow the option table. Run this file to rewrite the page."""

import re
import typing
from itertools import groupby
from pathlib import Path

import octile
from octile import _options
from octile._core.library import option_table

PAGE = Path(__file__).resolve().parents[2] / "docs/options.md"
HEADING = "## Every option\n"


def names_for(command):
    return {option["name"] for option in option_table() if command in option["commands"]}


def literals(hint):
    if typing.get_origin(hint) is typing.Literal:
        return set(typing.get_args(hint))
    return {word for part in typing.get_args(hint) for word in literals(part)}


def row(option):
    usage = " ".join(filter(None, [option["flag"], option["syntax"], "..." if option["repeats"] else ""]))
    meaning = option["help"].replace("*", r"\*")
    if option["choices"]:
        meaning += " One of " + ", ".join(f"`{choice}`" for choice in option["choices"]) + "."
    return f"| `{usage}` | {meaning} | {option['default']} | {', '.join(option['commands'])} |\n"


def expected_page():
    page = PAGE.read_text("utf-8").partition(HEADING)[0] + HEADING
    for group, options in groupby(option_table(), lambda option: option["group"]):
        page += f"\n### {group}\n\n| Option | Meaning | Default | Commands |\n| --- | --- | --- | --- |\n"
        page += "".join(map(row, options))
    return page


def test_the_page_is_up_to_date():
    assert PAGE.read_text("utf-8") == expected_page(), f"run 'python {__file__}'"


def test_the_keywords_are_typed():
    assert set(octile.Options.__annotations__) == names_for("quantize") | {"config"}
    assert set(_options.RangeOptions.__annotations__) == names_for("table") | {"config"}
    assert set(_options.CalibrationOptions.__annotations__) | {"shard"} == names_for("calibrate") | {"config"}
    assert set(_options.DataOptions.__annotations__) <= names_for("compare") | {"config"}


def test_the_types_offer_every_choice():
    hints = typing.get_type_hints(octile.Options)
    for option in option_table():
        if option["choices"]:
            assert literals(hints[option["name"]]) == set(option["choices"]), option["name"]


def test_the_help_lists_every_flag(command):
    listed = set(re.findall(r"^  (--[\w-]+)", command("quantize", "--help").stdout, re.MULTILINE))
    assert listed >= {option["flag"] for option in option_table() if "quantize" in option["commands"]} - {"metric"}


if __name__ == "__main__":
    PAGE.write_text(expected_page(), "utf-8")
