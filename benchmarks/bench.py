"""What the suites work with: the tools, the judge and `octile evaluate`, each as a process of its own."""

import fnmatch
import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cases import case_named
from measure import Cost, Limits, measure, printed
from sources import HERE
from stock import Stock

Row = dict[str, Any]

_JUDGE_SECONDS = 3600


class Unmeasured(Exception):
    """The benchmark itself could not finish a case. A tool that fails is a result, and not this."""


@dataclass(frozen=True)
class Tool:
    """A peer of peers.py or, with `flags`, `octile quantize`."""

    name: str
    flags: tuple[str, ...] | None = None
    takes_data: bool = True
    output: str = "quantized.onnx"
    seconds: float | None = None  # a shorter limit, for a tool that could otherwise take over the run


INFERENCE = Tool("inference")
DEFAULT = Tool("octile default", ())


@dataclass(frozen=True)
class Made:
    """One run of one tool."""

    tool: Tool
    samples: int
    cost: Cost
    path: Path
    log: Path

    def report(self) -> Row:
        """octile's own summary."""
        return dict(json.loads(printed(self.log).read_text(encoding="utf-8")))

    def row(self) -> Row:
        row = {"tool": self.tool.name, "samples": self.samples if self.tool.takes_data else None, **vars(self.cost)}
        return row if self.cost.failure else row | {"size_mb": megabytes(self.path.parent)}


def megabytes(path: Path) -> float:
    """A model's file, or all the models and weights in a folder."""
    files = [file for file in path.rglob("*") if file.suffix in (".onnx", ".data", ".xml", ".bin")] or [path]
    return sum(file.stat().st_size for file in files if file.is_file()) / 1e6


@dataclass
class Bench:
    octile: str
    stock: Stock
    logs: Path
    limits: Limits
    repeats: int | None
    counts: Mapping[str, int]  # by model, or "" for all
    most_scored: int | None
    only_tools: Sequence[str]
    _made: dict[tuple[str, Tool, int], Made] = field(default_factory=dict)

    def wanted(self, *tools: Tool) -> list[Tool]:
        patterns = self.only_tools or ["*"]
        return [tool for tool in tools if any(fnmatch.fnmatchcase(tool.name, pattern) for pattern in patterns)]

    def count(self, case: str, usual: int | None = None) -> int:
        return self.counts.get(case) or self.counts.get("") or usual or case_named(case).counts[0]

    def scored(self, case: str) -> int:
        return self.most_scored or case_named(case).scored

    def held_out(self, case: str) -> Path:
        usual = case_named(case).held_out
        return self.stock.samples(case, min(usual, self.most_scored or usual), held_out=True)

    def log(self, label: str) -> Path:
        self.logs.mkdir(exist_ok=True)
        return self.logs / (re.sub(r"\W+", "-", label) + ".log")

    def measure(self, label: str, command: Sequence[str | Path], seconds: float | None = None) -> Cost:
        limits = Limits(min(self.limits.seconds, seconds or self.limits.seconds), self.limits.megabytes)
        cost = measure(command, limits, self.log(label))
        print(f"  {label}: {cost.seconds:.1f} s, {cost.peak_mb:,.0f} MB {cost.failure or ''}", file=sys.stderr)
        return cost

    def run(self, tool: Tool, case: str, count: int, model: Path | None = None, data: Path | None = None) -> Made:
        """On the case's model and tensors, unless others are given."""
        model, data = model or self.stock.model(case), data or self.stock.samples(case, count)
        label, output = f"{case} {count} {tool.name}", self.stock.new_folder() / tool.output
        command: list[str | Path] = [sys.executable, HERE / "peers.py", tool.name, model, data, output]
        if tool.flags is not None:
            command = [self.octile, "quantize", model, "-o", output, "--json", *tool.flags]
            command += ["--data", data, "--samples", str(count)] if tool.takes_data else []
        made = Made(tool, count, self.measure(label, command, tool.seconds), output, self.log(label))
        self._made[case, tool, count] = made
        return made

    def result(self, tool: Tool, case: str, count: int) -> Made:
        """That of an earlier suite, if one had the same settings."""
        return self._made.get((case, tool, count)) or self.run(tool, case, count)

    def _answer(self, label: str, command: Sequence[str | Path]) -> Any:
        log = self.log(label)
        cost = measure(command, Limits(_JUDGE_SECONDS, self.limits.megabytes), log)
        print(f"  {label}: {cost.seconds:.1f} s", file=sys.stderr)
        if cost.failure:
            raise Unmeasured(f"{label} {cost.failure}; see {log} and {printed(log).name}")
        return json.loads(printed(log).read_text(encoding="utf-8"))

    def judge(
        self, label: str, runtime: str, model: Path, samples: Path, results: Sequence[Made], timed: bool = True
    ) -> list[Row]:
        """A row for each result, with its SQNR and speed against `model` unless it failed."""
        paths = [made.path for made in results if not made.cost.failure]
        command = [
            sys.executable,
            HERE / "judge.py",
            runtime,
            model,
            samples,
            *paths,
            *([] if timed else ["--untimed"]),
        ]
        answers = self._answer(f"{label} judge {runtime}", [str(word) for word in command]) if paths else []
        verdicts = dict(zip(paths, answers, strict=True))
        return [{"runtime": runtime} | made.row() | verdicts.get(made.path, {}) for made in results]

    def evaluate(self, case: str, model: Path, results: Sequence[Path], *flags: str | Path) -> Row:
        """All the results in one call, so that the float model runs once."""
        words = [self.octile, "evaluate", str(model), *map(str, results), "--samples", str(self.scored(case)), "--json"]
        return dict(self._answer(f"{case} evaluate", [*words, *flags]))


def task_figures(evaluation: Row) -> list[Row]:
    """What `octile evaluate` found for each result."""
    shared = {"metric": evaluation["metric"], "scored": evaluation["samples"]}
    return [
        shared
        | {"float_score": each["float"], "score": each["quantized"], "drop": each["drop"], "interval": each["interval"]}
        for each in evaluation["results"]
    ]
