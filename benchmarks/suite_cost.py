"""What quantizing costs in time and memory, against plain inference on the same samples."""

import statistics
from collections.abc import Iterator, Sequence

import onnx
from bench import DEFAULT, INFERENCE, Bench, Made, Row, Tool
from cases import case_named

_QUICK = Tool("octile quick entropy", ("--effort", "quick", "--method", "entropy"))
_HTML = Tool("octile with html", ("--html", "report.html"))
# Layers as small as the chains' would otherwise be left float.
_ALL_INTEGER = Tool("octile, all integer", ("--quantize-all",), seconds=180)
_PAIRS = 5
_SCALING_SECONDS = 25
_LARGE_SECONDS = 150


def _median_row(runs: Sequence[Made], floors: Sequence[Made]) -> Row:
    """A ratio is the median over the rounds, which cancels a drift in the machine's speed."""
    last = runs[-1]
    row = {"tool": last.tool.name, "samples": last.samples, "runs": len(runs), **vars(last.cost)}
    if last.cost.failure:
        return row
    row["seconds"] = statistics.median(run.cost.seconds for run in runs)
    row["peak_mb"] = statistics.median(run.cost.peak_mb for run in runs)
    if floors and not floors[-1].cost.failure:
        pairs = zip(runs, floors, strict=True)
        row["time_ratio"] = statistics.median(run.cost.seconds / floor.cost.seconds for run, floor in pairs)
    if last.tool.flags is not None:
        report = last.report()
        row |= {"own_sqnr_db": report["sqnr_db"]}
        row |= {"refinements": [each["name"] for each in report["refinements"] if each["kept"]]}
    return row


def _in_turns(bench: Bench, case: str, tools: Sequence[Tool], count: int, rounds: int) -> list[Row]:
    runs: dict[Tool, list[Made]] = {tool: [] for tool in bench.wanted(*tools)}
    for _ in range(bench.repeats or rounds):
        for tool, made in runs.items():
            if not (made and made[-1].cost.failure):
                made.append(bench.run(tool, case, count))
    return [_median_row(made, runs.get(INFERENCE, [])) for made in runs.values()]


def _default_effort(bench: Bench, case: str, *tools: Tool) -> list[Row]:
    return _in_turns(bench, case, tools, bench.count(case), case_named(case).repeats)


def calibration(bench: Bench, case: str) -> list[Row]:
    return _in_turns(bench, case, (INFERENCE, _QUICK), bench.count(case, case_named(case).long_count), _PAIRS)


def cost(bench: Bench, case: str) -> list[Row]:
    return _default_effort(bench, case, INFERENCE, DEFAULT, Tool("nncf"))


def html(bench: Bench, case: str) -> list[Row]:
    return _default_effort(bench, case, INFERENCE, _HTML)


def large(bench: Bench, case: str) -> list[Row]:
    return _default_effort(bench, case, INFERENCE, DEFAULT, Tool("nncf", seconds=_LARGE_SECONDS))


def depth(bench: Bench, case: str) -> list[Row]:
    nodes = len(onnx.load(bench.stock.model(case), load_external_data=False).graph.node)
    return [row | {"nodes": nodes} for row in _default_effort(bench, case, _ALL_INTEGER)]


def scaling(bench: Bench, case: str) -> Iterator[Row]:
    most = bench.count(case, case_named(case).long_count)
    tools = [INFERENCE, _QUICK, DEFAULT, *(Tool(peer, seconds=_SCALING_SECONDS) for peer in ("ort-entropy", "nncf"))]
    for count in sorted({max(most // share, 1) for share in (64, 16, 4, 1)}):
        rows = _in_turns(bench, case, tools, count, 1)
        yield from rows
        stopped = [row["tool"] for row in rows if row["failure"]]  # more samples would not help these
        tools = [tool for tool in tools if tool.name not in stopped]
