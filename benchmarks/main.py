"""Runs the chosen suites, and keeps each case's rows as soon as it is finished."""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import arguments
import machine
import material
import plots
import psutil
import publish
import results
import tables
from bench import Bench, Unmeasured
from measure import Limits
from results import Record
from sources import HERE, HOME
from stock import Stock
from suites import SUITES

_SECONDS = 600
_SHARE_OF_MEMORY = 0.7

Plan = Mapping[str, Sequence[str]]


def _bench(given: argparse.Namespace, scratch: Path) -> Bench:
    octile = shutil.which(os.environ.get("OCTILE", "octile"))
    if octile is None:
        raise ValueError("the octile command was not found; install the package or set OCTILE")
    stock = Stock(
        scratch=scratch,
        materials={key: material.material(key, words) for key in material.OPTIONS if (words := getattr(given, key))},
        model_folders=[Path(folder) for folder in given.models],
        models={name: Path(path) for name, path in given.model},
        sample_folders={name: Path(path) for name, path in given.samples},
    )
    megabytes = given.memory_limit or _SHARE_OF_MEMORY * psutil.virtual_memory().available / 1e6
    return Bench(
        octile=os.path.abspath(octile),
        stock=stock,
        logs=Path(given.output, "logs").absolute(),
        limits=Limits(given.time_limit or _SECONDS, megabytes),
        repeats=given.repeats,
        counts=dict(given.count),
        most_scored=given.scored,
        only_tools=given.tool,
    )


def _fresh(folder: Path, suite: str, cases: Sequence[str], setting: dict[str, str]) -> Record:
    """Measuring some cases again leaves the suite's others, if they have the same setting."""
    with contextlib.suppress(ValueError):
        if (record := results.read(folder, suite)) and record.setting == setting:
            record.forget(cases)
            return record
    return Record(setting, "", None)


def _resumed(folder: Path, suite: str, setting: dict[str, str]) -> Record:
    record = results.read(folder, suite) or Record(setting, "", None)
    if difference := results.difference(record.setting, setting):
        raise ValueError(f"--resume would mix {difference} in the suite {suite}; start again without it")
    return record


def _records(given: argparse.Namespace, octile: str, plan: Plan) -> dict[str, Record]:
    trial = [f"{arguments.flag(key)} {getattr(given, key)}" for key in arguments.TRIAL_OPTIONS if getattr(given, key)]
    setting, folder, records = machine.describe(octile) | {"trial": ", ".join(trial)}, Path(given.output), {}
    if given.resume and not any(folder.glob("*.json")):
        raise ValueError(f"--resume finds no results in {given.output!r}")
    for suite, cases in plan.items():
        record = _resumed(folder, suite, setting) if given.resume else _fresh(folder, suite, cases, setting)
        record.command, record.about = arguments.command(given), given.about or (record.about if given.resume else None)
        records[suite] = record
    return records


def _runnable(plan: Plan, records: Mapping[str, Record], stock: Stock, whole: bool) -> Plan:
    """Says what is missing before any work starts."""
    left = {suite: [case for case in cases if not records[suite].is_done(case)] for suite, cases in plan.items()}
    lacks = {(suite, case): SUITES[suite].lack() or stock.lack(case) for suite in left for case in left[suite]}
    messages = [f"{suite} on {case} needs {lack}" for (suite, case), lack in lacks.items() if lack]
    if messages and whole:
        raise ValueError("--publish takes a whole run, but\n  " + "\n  ".join(messages))
    if len(messages) == sum(map(len, plan.values())):
        raise ValueError("nothing can run:\n  " + "\n  ".join(messages))
    for message in messages:
        print(f"Skipped: {message}", file=sys.stderr)
    return {suite: [case for case in cases if not lacks[suite, case]] for suite, cases in left.items()}


def _run(bench: Bench, suite: str, cases: Sequence[str], record: Record, folder: Path) -> bool:
    """A case that cannot be measured does not cost the rest of a long run."""
    finished = True
    for case in cases:
        print(f"{suite}: {case}", file=sys.stderr)
        start = time.perf_counter()
        try:
            record.add(case, list(SUITES[suite].measure(bench, case)), time.perf_counter() - start)
        except (Unmeasured, OSError, subprocess.CalledProcessError) as error:
            print(f"Not measured: {suite} on {case}: {error}", file=sys.stderr)
            finished = False
        results.write(folder, suite, record)
    rows = [row for row in record.rows if row["case"] in cases]
    if rows:
        print(f"## {suite}\n\n{tables.every_column(rows)}\n", flush=True)
    return finished and not any(row["failure"] for row in rows if results.is_ours(row))


def _measure(given: argparse.Namespace, scratch: Path) -> bool:
    bench, plan, folder = _bench(given, scratch), arguments.plan(given), Path(given.output)
    records = _records(given, bench.octile, plan)
    runnable = _runnable(plan, records, bench.stock, whole=given.publish)
    folder.mkdir(parents=True, exist_ok=True)
    for suite, record in records.items():  # so that no older run's rows are taken for this one's
        results.write(folder, suite, record)
    passed = [_run(bench, suite, cases, records[suite], folder) for suite, cases in runnable.items()]
    rows = [row for record in records.values() for row in record.rows]
    if given.tool and all(passed) and not rows:
        raise ValueError(f"--tool {' '.join(given.tool)} matches no tool of the chosen suites")
    for case in records["scaling"].seconds if "scaling" in records else ():
        for name, svg in plots.scaling([row for row in records["scaling"].rows if row["case"] == case]).items():
            (folder / f"scaling-{case}-{name}.svg").write_text(svg, encoding="utf-8")
    print(f"The rows, plots and logs are in {given.output}", file=sys.stderr)
    return all(passed)


def main() -> int:
    given = arguments.parser().parse_args()
    try:
        arguments.check(given)
        HOME.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=HOME, prefix="scratch-") as scratch:
            passed = _measure(given, Path(scratch))
        if given.publish:
            publish.publish(Path(given.output), HERE.parent)
    except (ValueError, OSError) as error:
        print(f"benchmarks/run: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("benchmarks/run: stopped; add --resume to go on", file=sys.stderr)
        return 130
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
