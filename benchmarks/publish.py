"""Writes a whole run's results into docs/performance.md, its plots and the README: publish.py RESULTS [CHECKOUT].

`benchmarks/run --publish` ends with this. Run it alone after editing performance.md.in, to keep the same figures.
"""

import argparse
import re
import string
import sys
from pathlib import Path

import page
import plots
import results
from results import Record
from sources import HERE
from suites import PUBLISHED

# From the heading to the end of the section's first table.
_FIGURES = re.compile(r"^## Figures\n(?:(?!## |\|).*\n)*(?:\|.*\n)+", re.MULTILINE)


def _whole_run(folder: Path) -> dict[str, Record]:
    records = {suite: record for suite in PUBLISHED if (record := results.read(folder, suite))}
    missing = [
        f"{name} on {case}"
        for name, suite in PUBLISHED.items()
        for case in suite.cases
        if name not in records or case not in records[name].seconds
    ]
    if missing:
        raise ValueError(f"the results are partial, so nothing is published. Missing: {', '.join(missing)}")
    first, *others = records
    for name in others:
        if difference := results.difference(records[first].setting, records[name].setting):
            raise ValueError(f"the suites {first} and {name} have {difference}, so nothing is published")
    if trial := records[first].setting["trial"]:
        raise ValueError(f"the results are of a trial with {trial}, so nothing is published")
    return records


def _readme(text: str, machine: str, suites: page.Suites) -> str:
    if not _FIGURES.search(text):
        raise ValueError("README.md has no section '## Figures' with a table, so nothing is published")
    method = "[Performance](docs/performance.md) has the method, and where octile loses."
    section = f"## Figures\n\nWith no tuning, on {machine}.\n{method}\n\n{page.headlines(suites)}\n"
    return _FIGURES.sub(lambda _: section, text, count=1)


def publish(folder: Path, checkout: Path) -> None:
    """Every page is made before any is written."""
    records = _whole_run(folder)
    suites = {
        name: [row for case in PUBLISHED[name].cases for row in record.rows if row["case"] == case]
        for name, record in records.items()
    }
    run = next(iter(records.values()))
    seconds = sum(record.seconds[case] for name, record in records.items() for case in PUBLISHED[name].cases)
    facts = run.setting | {"command": run.command, "minutes": f"{seconds / 60:.0f}"}
    facts["about"] = run.about or "The run did not describe its data."
    template = string.Template((HERE / "performance.md.in").read_text(encoding="utf-8"))
    files = {
        "docs/performance.md": template.substitute(facts | {name: make(suites) for name, make in page.TABLES.items()}),
        "README.md": _readme((checkout / "README.md").read_text(encoding="utf-8"), run.setting["machine"], suites),
    }
    files |= {f"docs/images/scaling-{name}.svg": svg for name, svg in plots.scaling(suites["scaling"]).items()}
    (checkout / "docs/images").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (checkout / name).write_text(text, encoding="utf-8")
    print(f"Published {', '.join(files)}", file=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", help="the output folder of benchmarks/run")
    parser.add_argument("checkout", nargs="?", default=HERE.parent, help="where the pages are; by default, this one")
    given = parser.parse_args()
    try:
        publish(Path(given.results), Path(given.checkout))
    except (ValueError, OSError) as error:
        print(f"benchmarks/publish.py: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
