"""What quantizing costs, against plain inference: at one number of samples, and as that number grows."""

from collections.abc import Iterator
from dataclasses import asdict

from bench import Bench, Row, Tool
from cases import CASES
from measure import Cost
from plots import Point, line_plot
from samples import Images

_INFERENCE = Tool("inference")
_QUICK = ("--effort", "quick", "--method", "entropy")
_TOOLS = (
    _INFERENCE,
    Tool("octile quick entropy", _QUICK),
    Tool("octile default", ()),
    Tool("ort-minmax"),
    Tool("ort-entropy"),
    Tool("nncf"),
)


def _row(case: str, tool: Tool, count: int, cost: Cost, floor: Cost | None) -> Row:
    row = {"model": case, "samples": count, "tool": tool.name, **asdict(cost)}
    if floor is not None and not floor.failure and not cost.failure:
        row |= {"time_ratio": cost.seconds / floor.seconds, "memory_ratio": cost.peak_mb / floor.peak_mb}
    return row


def _from_photos(case: str) -> Tool | None:
    inputs = CASES[case].inputs if case in CASES else None
    if not isinstance(inputs, Images) or inputs.preset is None:
        return None
    return Tool("octile quick entropy, from photos", (*_QUICK, "--preprocess", inputs.preset))


def cost(bench: Bench) -> Iterator[Row]:
    for case in bench.cases("detector640", "resnet50", "minilm", "vit_base", "restorer512"):
        count = bench.count(case, CASES[case].cost_samples if case in CASES else None)
        tensors = bench.folder(bench.pool(case, count), count)
        runs = [(tool, tensors) for tool in _TOOLS]
        if (tool := _from_photos(case)) is not None:
            runs.insert(2, (tool, bench.folder(bench.material.photos, count)))
        floor = None
        for tool, data in runs:
            if bench.wants(tool.name):
                spent, _ = bench.quantize("cost", tool, case, data)
                floor = spent if tool is _INFERENCE else floor
                yield _row(case, tool, count, spent, floor)


def _plot(bench: Bench, case: str, rows: list[Row]) -> None:
    for key, name, unit in (("seconds", "time", "seconds"), ("peak_mb", "memory", "MB at the peak")):
        series: dict[str, list[Point]] = {}
        for row in rows:
            series.setdefault(row["tool"], []).append((row["samples"], row[key], row["failure"] is not None))
        svg = line_plot(f"{case}: {unit}", series)
        (bench.results / f"scaling-{case}-{name}.svg").write_text(svg, encoding="utf-8")


def scaling(bench: Bench) -> Iterator[Row]:
    for case in bench.cases("detector640"):
        most = bench.count(case, 512)
        pool, rows = bench.pool(case, most), []
        tools = [tool for tool in _TOOLS if bench.wants(tool.name)]
        for count in sorted({max(most // share, 1) for share in (64, 16, 4, 1)}):
            data, floor = bench.folder(pool, count), None
            for tool in list(tools):
                spent, _ = bench.quantize(f"scaling {count}", tool, case, data)
                floor = spent if tool is _INFERENCE else floor
                if spent.failure:  # more samples would not help it
                    tools.remove(tool)
                rows.append(_row(case, tool, count, spent, floor))
                yield rows[-1]
        if rows:
            _plot(bench, case, rows)
