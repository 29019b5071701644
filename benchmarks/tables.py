"""Markdown tables, and how each figure of a row is written."""

from collections.abc import Iterable, Sequence

from bench import Row

_COLUMNS = {
    "case": ("Case", "`{}`"),
    "example": ("Example", "`{}`"),
    "nodes": ("Nodes", "{:,}"),
    "runtime": ("Runtime", "{}"),
    "samples": ("Samples", "{}"),
    "tool": ("Tool", "{}"),
    "rewrite": ("Rewrite", "`{}`"),
    "gain": ("Speed with it over without", "{:.2f}×"),
    "runs": ("Runs", "{}"),
    "seconds": ("Time", "{:,.1f} s"),
    "time_ratio": ("Over inference", "{:.2f}×"),
    "peak_mb": ("Peak memory", "{:,.0f} MB"),
    "limit_mb": ("Least limit accepted", "{:,} MB"),
    "sqnr_db": ("SQNR", "{:.1f} dB"),
    "own_sqnr_db": ("SQNR in octile's check", "{:.1f} dB"),
    "lifted": ("In 16 bits or float", "{:.0%}"),
    "on_cpu": ("Nodes on the CPU", "{}"),
    "expected_db": ("octile's check", "{:.1f} dB"),
    "simulated_db": ("The vendor's simulator", "{:.1f} dB"),
    "metric": ("Metric", "{}"),
    "float_score": ("Float's", "{:.1f}"),
    "score": ("The result's", "{:.1f}"),
    "divergence": ("KL divergence", "{:.3f}"),
    "word_errors": ("Words changed", "{}"),
    "speedup": ("Speed over float", "{:.2f}×"),
    "prompt_speedup": ("The same for a prompt", "{:.2f}×"),
    "float_mb": ("Float's size", "{:,.1f} MB"),
    "size_mb": ("Size", "{:,.1f} MB"),
    "failure": ("Outcome", "{}"),
}
_TOOL_TITLES = {
    "inference": "Plain inference",
    "octile default": "octile",
    "octile for openvino": "octile",
    "octile quick entropy": "octile, quick",
    "octile int4": "octile, `--mode weights4`",
    "octile int4 quick": "octile, the same at `--effort quick`, no data",
    "ort-percentile": "ONNX Runtime, percentile",
    "ort-entropy": "ONNX Runtime, entropy",
    "ort-dynamic": "ONNX Runtime, dynamic",
    "ort-dynamic-folder": "ONNX Runtime, dynamic",
    "ort-int4": "ONNX Runtime, 4 bits",
    "ort-int4-k-quant": "ONNX Runtime, 4 bits by k-quant",
    "nncf": "NNCF",
    "nncf-openvino": "NNCF",
}
RUNTIME_TITLES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
UNMEASURED = "–"


def tool_title(row: Row) -> str:
    return _TOOL_TITLES.get(row["tool"]) or str(row["tool"])


def figure(row: Row, key: str) -> str:
    return UNMEASURED if row.get(key) is None else _COLUMNS[key][1].format(row[key])


def figures(row: Row, *keys: str) -> str:
    """Several in one cell, or else what went wrong."""
    return row["failure"] or ", ".join(figure(row, key) for key in keys)


def table(headings: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *lines))


def every_column(rows: Sequence[Row]) -> str:
    keys = [key for key in _COLUMNS if any(row.get(key) is not None for row in rows)]
    return table([_COLUMNS[key][0] for key in keys], ([figure(row, key) for key in keys] for row in rows))
