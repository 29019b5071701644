"""The tables of docs/performance.md, and the README's headline figures."""

import statistics
from collections.abc import Callable, Mapping, Sequence

from bench import DEFAULT, INFERENCE, Row
from cases import case_named
from losses import RULES, losses_table
from results import is_ours
from tables import RUNTIME_TITLES, UNMEASURED, figure, figures, table, tool_title

Suites = Mapping[str, Sequence[Row]]

# What the README shows, whatever the figures turn out to be.
_HEADLINE_CALIBRATION = "resnet50"
_HEADLINE_RESULTS = (("resnet50", "onnxruntime"), ("yolox_nano", "openvino"), ("minilm", "openvino"))


def _title(row: Row) -> str:
    return case_named(row["case"]).title


def _by_case(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows of a case keep the order in which its suite lists the tools."""
    return [[row for row in rows if row["case"] == case] for case in dict.fromkeys(row["case"] for row in rows)]


def _cost(row: Row) -> str:
    return figures(row, "seconds", "peak_mb")


def _time_over(row: Row, other: Row) -> float | None:
    if row["failure"] or other["failure"]:
        return None
    return float(row["time_ratio"] if other["tool"] == INFERENCE.name else row["seconds"] / other["seconds"])


def _times(ratio: float | None) -> str:
    return UNMEASURED if ratio is None else f"{ratio:.2f}×"


def _mean(ratios: Sequence[float | None]) -> float | None:
    """None if a run failed, since a mean of the rest would pass for one of them all."""
    known = [ratio for ratio in ratios if ratio is not None]
    return statistics.geometric_mean(known) if len(known) == len(ratios) else None


def _beside_inference(rows: Sequence[Row]) -> str:
    lines = [
        (
            _title(ours),
            str(ours["samples"]),
            str(ours["runs"]),
            _cost(floor),
            _cost(ours),
            _times(_time_over(ours, floor)),
        )
        for floor, ours in _by_case(rows)
    ]
    return table(("Model", "Samples", "Pairs of runs", "Plain inference", "octile", "Time over inference"), lines)


def _mean_time(suites: Suites, tool: str, over: str) -> str:
    groups = [{row["tool"]: row for row in group} for group in _by_case(suites["cost"])]
    return _times(_mean([_time_over(group[tool], group[over]) for group in groups]))


def _default_cost(suites: Suites) -> str:
    lines = [
        [_title(ours), str(ours["samples"]), str(ours["runs"]), _cost(floor), _cost(ours), _cost(nncf)]
        + [_times(_time_over(ours, floor)), _times(_time_over(ours, nncf))]
        for floor, ours, nncf in _by_case(suites["cost"])
    ]
    means = [_mean_time(suites, DEFAULT.name, other) for other in (INFERENCE.name, "nncf")]
    lines.append(["Geometric mean", *[""] * 5, *means])
    headings = ("Model", "Samples", "Runs", "Plain inference", "octile", "NNCF", "Time over inference", "Over NNCF")
    return table(headings, lines)


def _large(suites: Suites) -> str:
    lines = []
    for floor, ours, nncf in _by_case(suites["large"]):
        kept = ", ".join(f"`{name}`" for name in ours.get("refinements", [])) or "None"
        costs = (_cost(floor), _cost(ours), _cost(nncf))
        lines.append((_title(ours), str(ours["samples"]), *costs, kept, figure(ours, "own_sqnr_db")))
    headings = ("Model", "Samples", "Plain inference", "octile", "NNCF", "Refinements kept", "SQNR in octile's check")
    return table(headings, lines)


def _depth(suites: Suites) -> str:
    rows = suites["depth"]
    lines = [(figure(row, "nodes"), str(row["runs"]), _cost(row), _times(_time_over(row, rows[0]))) for row in rows]
    return table(("Nodes", "Runs", "octile", "Time over the first"), lines)


def _memory(suites: Suites) -> str:
    lines = [
        (_title(row), RUNTIME_TITLES[row["runtime"]], figure(row, "limit_mb"), figures(row, "peak_mb"))
        for row in suites["memory"]
    ]
    return table(("Model", "Target", "Least limit accepted", "Peak"), lines)


def _sqnr(row: Row) -> str:
    spread = " ({:.1f} to {:.1f})".format(*row["sqnr_range"]) if "sqnr_range" in row else ""
    return figure(row, "sqnr_db") + spread


def _result(row: Row) -> str:
    return row["failure"] or ", ".join([_sqnr(row), figure(row, "speedup"), figure(row, "size_mb")])


def _results(suites: Suites, runtime: str) -> str:
    lines = []
    for ours, peer in _by_case([row for row in suites["quality"] if row["runtime"] == runtime]):
        samples = ", ".join(map(str, ours.get("counts", [ours["samples"]])))
        lines.append((_title(ours), samples, figure(ours, "float_mb"), _result(ours), _result(peer), tool_title(peer)))
    return table(("Model", "Samples", "Float's size", "octile", "The peer", "Which is"), lines)


def _score(row: Row) -> str:
    return row["failure"] or "{} ({:+.1f} to {:+.1f})".format(figure(row, "score"), *row["interval"])


def _tasks(suites: Suites) -> str:
    lines = []
    for group in _by_case(suites["quality"]):
        if scored := next((row for row in group if "score" in row), None):
            task = f"{scored['metric']} on {scored['scored']:,}"
            cells = [_score(row) if is_ours(row) else figures(row, "score") for row in group]
            lines.append((_title(scored), task, figure(scored, "float_score"), *cells))
    tools = ("octile on ONNX Runtime", "ONNX Runtime's own", "octile on OpenVINO", "NNCF on OpenVINO")
    return table(("Model", "Metric and samples", "Float", *tools), lines)


def _refinements(suites: Suites) -> str:
    def change(row: Row, default: Row) -> str:
        if row["failure"] or default["failure"]:
            return row["failure"] or UNMEASURED
        return f"{round(row['sqnr_db'] - default['sqnr_db'], 1) + 0:+.1f} dB"

    groups = _by_case(suites["refinements"])
    lines = [["The default", *(figures(group[0], "sqnr_db") for group in groups)]]
    for index, row in list(enumerate(groups[0]))[1:]:
        option = row["tool"].replace("octile without", "--without").replace("octile", "--effort")
        lines.append([f"`{option}`", *(change(group[index], group[0]) for group in groups)])
    return table(("", *(_title(group[0]) for group in groups)), lines)


def _language(suites: Suites) -> str:
    rows, keys = suites["language"], ("divergence", "score", "speedup", "prompt_speedup")
    scored = next((row for row in rows if "score" in row), rows[0])
    lines = [["Float", figure(scored, "float_mb"), "0", figure(scored, "float_score"), "1×", "1×", ""]]
    lines += [
        [tool_title(row), figure(row, "size_mb"), *(figure(row, key) for key in keys), _cost(row)] for row in rows
    ]
    headings = ("Size", "KL divergence", "Perplexity", "Speed for a token", "For a prompt", "Quantizing")
    return table((_title(rows[0]), *headings), lines)


def _speech(suites: Suites) -> str:
    rows = suites["speech"]
    lines = [["Float", figure(rows[0], "float_mb"), "", "1×", ""]]
    for row in rows:
        changed = UNMEASURED if row["failure"] else f"{row['word_errors']} of {row['words']}"
        lines.append([tool_title(row), figure(row, "size_mb"), changed, figure(row, "speedup"), _cost(row)])
    return table((_title(rows[0]), "Size", "Words changed", "Speed over float", "Quantizing"), lines)


def _accelerators(suites: Suites) -> str:
    keys = ("lifted", "on_cpu", "expected_db")
    lines = [
        (_title(row), f"`{row['runtime']}`", *(figure(row, key) for key in keys), figures(row, "simulated_db"))
        for row in (*suites["qnn"], *suites["rknn"])
    ]
    headings = (
        "Model",
        "Target",
        "In 16 bits or float",
        "Nodes on the CPU",
        "octile's check",
        "The vendor's simulator",
    )
    return table(headings, lines)


def _headline_result(suites: Suites, case: str, runtime: str) -> tuple[str, str, str]:
    ours, peer = (row for row in suites["quality"] if (row["case"], row["runtime"]) == (case, runtime))
    key, task = "sqnr_db", "SQNR"
    if "score" in ours:
        key, task = "score", f"{ours['metric']} on {ours['scored']} samples (float: {figure(ours, 'float_score')})"
    subject = f"{_title(ours)} on {RUNTIME_TITLES[runtime]}: {task}, and speed over float"
    return subject, figures(ours, key, "speedup"), f"{tool_title(peer)}: {figures(peer, key, 'speedup')}"


def _headline_language(suites: Suites) -> tuple[str, str, str]:
    ours, peers = suites["language"][0], [row for row in suites["language"] if not is_ours(row)]
    closest = min(peers, key=lambda row: row.get("divergence", float("inf")))
    subject, keys = f"{_title(ours)} in 4 bits: KL divergence from float, and size", ("divergence", "size_mb")
    return subject, figures(ours, *keys), f"ONNX Runtime: {figures(closest, *keys)}"


def headlines(suites: Suites) -> str:
    floor, quick = (row for row in suites["calibration"] if row["case"] == _HEADLINE_CALIBRATION)
    calibrating = f"Calibrating {_title(quick)} on {quick['samples']} samples at `--effort quick`"
    ours, nncf = (_mean_time(suites, tool, INFERENCE.name) for tool in (DEFAULT.name, "nncf"))
    default = (
        f"Time of the default effort over plain inference: geometric mean of {len(_by_case(suites['cost']))} models"
    )
    lines = [
        (calibrating, _cost(quick), f"Plain inference: {_cost(floor)}"),
        (default, ours, f"NNCF: {nncf}"),
        *(_headline_result(suites, case, runtime) for case, runtime in _HEADLINE_RESULTS),
        _headline_language(suites),
    ]
    return table(("", "octile", "For comparison"), lines)


TABLES: dict[str, Callable[[Suites], str]] = {
    "calibration": lambda suites: _beside_inference(suites["calibration"]),
    "cost": _default_cost,
    "html": lambda suites: _beside_inference(suites["html"]),
    "large": _large,
    "depth": _depth,
    "memory": _memory,
    "onnxruntime": lambda suites: _results(suites, "onnxruntime"),
    "openvino": lambda suites: _results(suites, "openvino"),
    "tasks": _tasks,
    "refinements": _refinements,
    "language": _language,
    "speech": _speech,
    "accelerators": _accelerators,
    "rules": lambda suites: RULES,
    "losses": losses_table,
}
