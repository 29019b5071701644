"""The command line of benchmarks/run."""

import argparse
import os
import re
from pathlib import Path

import material
from cases import CASES, case_named
from suites import DIAGNOSTICS, PUBLISHED, SUITES

# Each changes what is measured, so results made with one are not published.
TRIAL_OPTIONS = ("tool", "model", "samples", "count", "scored", "repeats", "time_limit", "memory_limit")


def _named_path(word: str) -> tuple[str, str]:
    name, _, path = word.partition("=")
    if not re.fullmatch(r"[\w-]+", name) or not os.path.exists(path):
        raise argparse.ArgumentTypeError(f"{word!r} is not a plain name, '=' and a path that exists")
    return name, path


def _folder(word: str) -> str:
    if not os.path.isdir(word):
        raise argparse.ArgumentTypeError(f"{word!r} is not a folder")
    return word


def _positive(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"{word!r} is not a whole number of at least 1")
    return int(word)


def _named_count(word: str) -> tuple[str, int]:
    name, _, count = word.rpartition("=")
    return name, _positive(count)


def parser() -> argparse.ArgumentParser:
    about = "Measures octile beside ONNX Runtime's quantizer and NNCF. benchmarks/README.md has the details."
    made = argparse.ArgumentParser(prog="benchmarks/run", description=about, allow_abbrev=False)
    add = made.add_argument
    add("--publish", action="store_true", help="run it whole, and rewrite docs/performance.md and the README's figures")
    add("--resume", action="store_true", help="keep the cases that an earlier run finished")
    add("--about", metavar="TEXT", help="with --publish, a sentence or two on the data, for the page")
    add("-o", "--output", default="build/benchmarks", metavar="DIR", help="by default, build/benchmarks")

    add = made.add_argument_group("models and data; a case that lacks its own is skipped").add_argument
    add("--models", action="append", default=[], type=_folder, metavar="DIR", help="holds CASE.onnx, or CASE/")
    for option, (kinds, meaning) in material.OPTIONS.items():
        add(f"--{option}", nargs=len(kinds), metavar=kinds, help=meaning)

    add = made.add_argument_group("for a part of the run, or a trial").add_argument
    suites = f"by default {', '.join(PUBLISHED)}; also {', '.join(DIAGNOSTICS)}"
    add("--suite", nargs="+", action="extend", choices=SUITES, metavar="NAME", help=suites)
    add("--case", nargs="+", action="extend", default=[], metavar="NAME", help=f"only these: {', '.join(CASES)}")
    add("--tool", nargs="+", action="extend", default=[], metavar="GLOB", help="only these, such as 'octile*'")
    add("--model", action="append", default=[], type=_named_path, metavar="NAME=FILE", help="replace or add a model")
    add("--samples", action="append", default=[], type=_named_path, metavar="NAME=DIR", help="its .npz samples")
    add("--count", action="append", default=[], type=_named_count, metavar="[NAME=]N", help="samples to calibrate on")
    add("--scored", type=_positive, metavar="N", help="samples to judge by")
    add("--repeats", type=_positive, metavar="N", help="runs of each tool that is timed; the median is reported")
    add("--time-limit", type=_positive, metavar="SECONDS", help="for each run; 600 by default")
    add("--memory-limit", type=_positive, metavar="MB", help="for each run; by default, 70%% of what is free")
    return made


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def plan(arguments: argparse.Namespace) -> dict[str, list[str]]:
    """The cases of each suite. A suite that is named takes any chosen case of its kind, not only its usual ones."""
    added = [name for name in dict(arguments.model) if name not in CASES]
    chosen = {}
    for name, suite in SUITES.items():
        if name in (arguments.suite or PUBLISHED):
            cases = dict.fromkeys(arguments.case or [*suite.cases, *added])
            usual = [case for case in cases if arguments.suite or case in suite.cases or case in added]
            chosen[name] = [case for case in usual if case_named(case).kind == suite.kind]
    return {name: cases for name, cases in chosen.items() if cases}


def _check_names(arguments: argparse.Namespace) -> None:
    models, samples = dict(arguments.model), dict(arguments.samples)
    named = (*arguments.case, *models, *samples, *filter(None, dict(arguments.count)))
    planned = {case for cases in plan(arguments).values() for case in cases}
    for name in named:
        if name not in CASES and name not in models:
            raise ValueError(f"there is no model {name!r}; add it with --model {name}=FILE")
        if name not in planned:
            raise ValueError(f"none of the chosen suites runs {name!r}; see --suite and --case")
    for name in models.keys() - CASES.keys() - samples.keys():
        raise ValueError(f"the model {name!r} needs --samples {name}=DIR")
    for name, folder in samples.items():
        if case_named(name).kind != "tensors":
            raise ValueError(f"{name!r} takes no --samples, but {flag(str(case_named(name).data))}")
        if len(list(Path(folder).glob("*.npz"))) < 2:
            raise ValueError(f"{folder!r} must hold at least two .npz files, so that one can be held out")


def check(arguments: argparse.Namespace) -> None:
    for option in ("suite", "case", *TRIAL_OPTIONS):
        if arguments.publish and getattr(arguments, option):
            raise ValueError(
                f"--publish takes a whole run with the usual settings, so it cannot go with {flag(option)}"
            )
    if arguments.about is not None and not arguments.publish:
        raise ValueError("--about has no effect without --publish")
    if not arguments.output or os.path.isfile(arguments.output):
        raise ValueError(f"--output needs a folder, not {arguments.output!r}")
    _check_names(arguments)
    suites = [SUITES[name] for name in plan(arguments)]
    if arguments.repeats and not any(suite.repeats for suite in suites):
        raise ValueError("--repeats has no effect, since none of the chosen suites times several runs")
    if arguments.scored and not any(suite.scores for suite in suites):
        raise ValueError("--scored has no effect, since none of the chosen suites judges its results")


def command(arguments: argparse.Namespace) -> str:
    """With a word for each path, since paths mean nothing on another machine."""
    words = [
        "benchmarks/run",
        *(["--publish"] if arguments.publish else []),
        *["--models DIR"] * bool(arguments.models),
    ]
    words += [f"--{key} {' '.join(kinds)}" for key, (kinds, _) in material.OPTIONS.items() if getattr(arguments, key)]
    return " \\\n  ".join([" ".join(words[:3]), *words[3:]])
