"""Writes a suite's rows as Markdown and as JSON, with the machine and the versions that gave them."""

import importlib.metadata
import json
import platform
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

import psutil
from bench import Bench, Row

_COLUMNS = {
    "model": ("Model", "`{}`"),
    "example": ("Example", "`{}`"),
    "runtime": ("Runtime", "{}"),
    "samples": ("Samples", "{}"),
    "tool": ("Tool", "{}"),
    "rewrite": ("Rewrite", "`{}`"),
    "gain": ("Speed with it over without", "{:.2f}×"),
    "seconds": ("Time", "{:,.1f} s"),
    "time_ratio": ("Over inference", "{:.2f}×"),
    "peak_mb": ("Peak memory", "{:,.0f} MB"),
    "limit_mb": ("Least limit accepted", "{:,} MB"),
    "share_of_limit": ("Peak over limit", "{:.2f}×"),
    "memory_ratio": ("Over inference", "{:.2f}×"),
    "sqnr_db": ("SQNR", "{:.1f} dB"),
    "sqnr_change": ("Against the default", "{:+.1f} dB"),
    "lifted": ("In 16 bits or float", "{:.0%}"),
    "on_cpu": ("Nodes on the CPU", "{}"),
    "expected_db": ("On the simulated samples", "{:.1f} dB"),
    "simulated_db": ("The simulator", "{:.1f} dB"),
    "float_perplexity": ("Float's perplexity", "{:.2f}"),
    "perplexity": ("Perplexity", "{:.2f}"),
    "speedup": ("Speed over float", "{:.2f}×"),
    "size": ("Size", "{:.0%}"),
    "failure": ("Outcome", "{}"),
    "see": ("See", "[{0}]({0})"),
}


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    features = [flag for flag in ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "amx_int8") if f" {flag}" in text]
    return f"{name[1] if name else platform.machine()} ({', '.join(features) or platform.system()})"


def _setting(bench: Bench) -> dict[str, str]:
    own = subprocess.run([bench.octile, "--version"], capture_output=True, text=True, check=True).stdout.strip()
    packages = {each.name: each.version for each in importlib.metadata.distributions()}
    peers = [f"{name} {packages[name]}" for name in ("onnxruntime", "nncf", "openvino") if name in packages]
    memory = psutil.virtual_memory().total / 1e9
    return {
        "machine": f"{_processor()}, {psutil.cpu_count()} cores, {memory:.0f} GB",
        "versions": ", ".join([own, *peers]),
        "runs": "single runs" if bench.repeats == 1 else f"the fastest of {bench.repeats} runs",
    }


def markdown(rows: Sequence[Row]) -> str:
    keys = [key for key in _COLUMNS if any(row.get(key) is not None for row in rows)]
    lines = [[_COLUMNS[key][0] for key in keys], ["---"] * len(keys)]
    lines += [["" if row.get(key) is None else _COLUMNS[key][1].format(row[key]) for key in keys] for row in rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def write(bench: Bench, suite: str, rows: Sequence[Row]) -> None:
    setting = _setting(bench)
    (bench.results / f"{suite}.json").write_text(json.dumps({**setting, "rows": rows}, indent=1) + "\n")
    page = f"# {suite}\n\n{'; '.join(setting.values())}.\n\n{markdown(rows)}"
    (bench.results / f"{suite}.md").write_text(page, encoding="utf-8")
