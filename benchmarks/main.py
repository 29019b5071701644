"""Measures octile beside ONNX Runtime's quantizer and NNCF, and writes tables, JSON and plots."""

import argparse
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import psutil
import tables
from bench import HERE, Bench, Row
from cases import CASES, HOME
from measure import Limits
from samples import Material
from suite_compat import compat
from suite_cost import cost, scaling
from suite_devices import devices
from suite_memory import memory
from suite_quality import quality, refinements, weights
from suite_speed import rewrites, speed

SUITES = {
    suite.__name__: suite
    for suite in (cost, scaling, memory, quality, refinements, speed, rewrites, weights, devices, compat)
}


def _named_path(word: str) -> tuple[str, Path]:
    name, _, path = word.partition("=")
    if not re.fullmatch(r"[\w-]+", name) or not path or not Path(path).exists():
        raise argparse.ArgumentTypeError(f"{word!r} is not a plain name, '=' and a path that exists")
    return name, Path(path).absolute()


def _positive(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"{word!r} is not a whole number of at least 1")
    return int(word)


def _named_count(word: str) -> tuple[str, int]:
    name, _, count = word.rpartition("=")
    return name, _positive(count)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    add = parser.add_argument
    add("photos", type=Path, help="a folder of JPEG or PNG photos")
    add("--suite", nargs="+", action="extend", choices=SUITES, help="by default, all")
    add("--case", nargs="+", action="extend", default=[], metavar="NAME", help=f"only these: {', '.join(CASES)}")
    add("--tool", nargs="+", action="extend", default=[], metavar="GLOB", help="only these, such as 'octile*'")
    add("--model", action="append", default=[], type=_named_path, metavar="NAME=FILE", help="replace or add a model")
    add("--samples", action="append", default=[], type=_named_path, metavar="NAME=DIR", help="its .npz samples")
    add("--count", action="append", default=[], type=_named_count, metavar="[NAME=]N", help="samples to calibrate on")
    add("--text", type=Path, help="English prose for the text models; by default, the project's docs")
    add("--repeats", type=_positive, default=1, help="report the fastest of this many runs")
    add("--time-limit", type=_positive, default=600, metavar="SECONDS", help="for each run; 600 by default")
    add("--memory-limit", type=_positive, metavar="MB", help="for each run; by default, 70%% of what is free")
    add("-o", "--output", type=Path, default=Path("build/benchmarks"), help="by default, build/benchmarks")
    return parser


def _problem(arguments: argparse.Namespace) -> str | None:
    models, samples = dict(arguments.model), dict(arguments.samples)
    for name in (*arguments.case, *samples, *filter(None, dict(arguments.count))):
        if name not in CASES and name not in models:
            return f"there is no model {name!r}; add it with --model {name}=FILE"
    for name in models.keys() - CASES.keys() - samples.keys():
        return f"the model {name!r} needs --samples {name}=DIR"
    for folder in samples.values():
        if not any(folder.glob("*.npz")):
            return f"{folder} holds no .npz files"
    return f"{arguments.text} is not a file" if arguments.text and not arguments.text.is_file() else None


def _run(bench: Bench, suite: str) -> bool:
    """The files are rewritten after each row, so a run that is cut short keeps what it measured."""
    rows: list[Row] = []
    for row in SUITES[suite](bench):
        rows.append(row)
        tables.write(bench, suite, rows)
    print(f"## {suite}\n\n{tables.markdown(rows) if rows else 'No case and tool of this suite was chosen.'}")
    return not any(row["failure"] for row in rows if row["tool"].startswith("octile"))


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    photos = sorted(
        path.absolute() for path in arguments.photos.rglob("*") if re.search(r"(?i)\.(jpe?g|png)$", path.name)
    )
    octile = shutil.which(os.environ.get("OCTILE", "octile"))
    if not photos:
        parser.error(f"{arguments.photos} holds no JPEG or PNG photos")
    if octile is None:
        parser.error("the octile command was not found; install the package or set OCTILE")
    if problem := _problem(arguments):
        parser.error(problem)
    HOME.mkdir(parents=True, exist_ok=True)
    arguments.output.mkdir(parents=True, exist_ok=True)
    megabytes = arguments.memory_limit or 0.7 * psutil.virtual_memory().available / 1e6
    passed = True
    for suite in dict.fromkeys(arguments.suite or SUITES):
        with tempfile.TemporaryDirectory(dir=HOME, prefix="scratch-") as scratch:
            bench = Bench(
                octile=os.path.abspath(octile),
                material=Material(
                    photos, [arguments.text] if arguments.text else sorted(HERE.parent.glob("docs/*.md"))
                ),
                scratch=Path(scratch),
                results=arguments.output.absolute(),
                limits=Limits(arguments.time_limit, megabytes),
                repeats=arguments.repeats,
                models=dict(arguments.model),
                sample_folders=dict(arguments.samples),
                counts=dict(arguments.count),
                only_cases=arguments.case,
                only_tools=arguments.tool,
            )
            passed &= _run(bench, suite)
    print(f"Tables, JSON, plots and logs are in {arguments.output}", file=sys.stderr)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
