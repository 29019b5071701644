"""What the suites work with: the chosen models and their samples, and the tools as measured processes."""

import fnmatch
import json
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cases import CASES, model_file
from measure import Cost, Limits, measure
from samples import Material, linked, write_samples

HERE = Path(__file__).resolve().parent
Row = dict[str, Any]

_MOST_HELD_OUT = 32
_JUDGE_SECONDS = 3600


@dataclass(frozen=True)
class Tool:
    """A peer of peers.py or, with `flags`, `octile quantize`."""

    name: str
    flags: tuple[str, ...] | None = None
    takes_data: bool = True


@dataclass
class Bench:
    octile: str
    material: Material
    scratch: Path
    results: Path
    limits: Limits
    repeats: int
    models: Mapping[str, Path]
    sample_folders: Mapping[str, Path]
    counts: Mapping[str, int]  # by model, or "" for all
    only_cases: Sequence[str]
    only_tools: Sequence[str]
    _pools: dict[tuple[str, int], list[Path]] = field(default_factory=dict)

    def cases(self, *usual: str) -> list[str]:
        return list(self.only_cases or [*usual, *(name for name in self.models if name not in CASES)])

    def wants(self, tool: str) -> bool:
        return not self.only_tools or any(fnmatch.fnmatchcase(tool, pattern) for pattern in self.only_tools)

    def model(self, case: str) -> Path:
        return self.models.get(case) or model_file(case)

    def count(self, case: str, usual: int | None) -> int:
        """A model that is not one of ours usually takes all its samples."""
        return self.counts.get(case) or self.counts.get("") or usual or len(self.pool(case, 0))

    def pool(self, case: str, wanted: int) -> list[Path]:
        """Distinct samples, which may be more or fewer than wanted."""
        if case in self.sample_folders:
            return sorted(self.sample_folders[case].glob("*.npz"))
        if (case, wanted) not in self._pools:
            made = write_samples(CASES[case].inputs, self.model(case), self.material, wanted, self._new_path())
            if not made:
                sys.exit(f"no samples could be made for {case}; give more --text")
            self._pools[case, wanted] = made
        return self._pools[case, wanted]

    def folder(self, files: Sequence[Path], count: int) -> Path:
        return linked(files, count, self._new_path())

    def split(self, case: str, count: int) -> tuple[list[Path], list[Path]]:
        """At most `count` samples to calibrate on, and others, spread among them, to judge by."""
        pool = self.pool(case, count + min(_MOST_HELD_OUT, count))
        if len(pool) < 2:
            sys.exit(f"{case} needs at least two samples, so that one can be held out")
        held = min(_MOST_HELD_OUT, count, max(len(pool) - count, len(pool) // 5, 1))
        held_out = pool[:: len(pool) // held][:held]
        return [file for file in pool if file not in held_out][:count], held_out

    def measure(self, label: str, command: Sequence[str | Path]) -> Cost:
        """The fastest of the repeats."""
        costs: list[Cost] = []
        while len(costs) < self.repeats and not any(cost.failure for cost in costs):
            costs.append(measure(command, self.limits, self.log(label)))
        best = min(costs, key=lambda cost: (cost.failure is None, cost.seconds))
        print(f"{label}: {best.seconds:.1f} s, {best.peak_mb:,.0f} MB {best.failure or ''}", file=sys.stderr)
        return best

    def fresh_output(self) -> Path:
        """Each result replaces the last."""
        folder = self.scratch / "output"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return folder / "quantized.onnx"

    def quantize(self, label: str, tool: Tool, case: str, data: Path) -> tuple[Cost, Path]:
        model, output = self.model(case), self.fresh_output()
        command: list[str | Path] = [sys.executable, HERE / "peers.py", tool.name, model, data, output]
        if tool.flags is not None:
            command = [self.octile, "quantize", model, "-o", output, *tool.flags]
            command += ["--data", data, "--samples", "all"] if tool.takes_data else []
        return self.measure(f"{label} {case} {tool.name}", command), output

    def judge(
        self, label: str, runtime: str, case: str, quantized: Path, held_out: Path, reference: Path | None = None
    ) -> Row:
        """Against the float model, unless another reference is given."""
        model, verdict = reference or self.model(case), self.scratch / "verdict.json"
        command: list[str | Path] = [sys.executable, HERE / "judge.py", runtime, model, quantized, held_out, verdict]
        if measure(command, Limits(_JUDGE_SECONDS, self.limits.megabytes), self.log(f"{label} judge")).failure:
            return {"failure": f"does not run on {runtime}"}
        size = sum(file.stat().st_size for file in quantized.parent.iterdir()) / model.stat().st_size
        return {**json.loads(verdict.read_text()), "size": size}

    def _new_path(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch), "samples")

    def log(self, label: str) -> Path:
        folder = self.results / "logs"
        folder.mkdir(exist_ok=True)
        return folder / (re.sub(r"\W+", "-", label) + ".log")
