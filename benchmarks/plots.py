"""Small line plots as SVG, for the docs."""

import math
from collections.abc import Mapping, Sequence
from html import escape

from bench import Row
from cases import case_named
from tables import tool_title

_WIDTH, _HEIGHT = 600, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 410, 36, 256
_COLOURS = ("#6b7280", "#0072b2", "#56b4e9", "#e69f00", "#d55e00", "#009e73", "#cc79a7")
_LEAST = 0.01  # a logarithmic axis has no zero

Point = tuple[int, float, bool]  # samples, the figure, and whether the run was cut short there


def _ticks(low: float, high: float) -> list[float]:
    """1, 3, 10 and so on, from at or below `low` to above `high`."""
    powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 2)
    ticks = [step * 10.0**power for power in powers for step in (1, 3)]
    first, last = max(tick for tick in ticks if tick <= low), min(tick for tick in ticks if tick > high)
    return [tick for tick in ticks if first <= tick <= last]


def _place(value: float, ticks: Sequence[float], start: int, end: int) -> float:
    span = math.log(ticks[-1] / ticks[0])
    return round(start + (end - start) * (math.log(value / ticks[0]) / span if span else 0.5), 1)


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def _mark(x: float, y: float, colour: str, cut_short: bool) -> str:
    if cut_short:
        return f'<path d="M{x} {y}m-4-4l8 8m0-8l-8 8" stroke="{colour}" stroke-width="2"/>'
    return f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>'


def line_plot(title: str, series: Mapping[str, Sequence[Point]]) -> str:
    """Both axes are logarithmic. A cross marks a run that was stopped or failed."""
    points = [point for line in series.values() for point in line]
    counts = sorted({count for count, _, _ in points})
    levels = _ticks(min(point[1] for point in points), max(point[1] for point in points))
    parts = [f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="#fff"/>', _text(_LEFT, 20, title)]
    for level in levels:
        y = _place(level, levels, _BOTTOM, _TOP)
        parts += [f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="#e5e7eb"/>', _text(_LEFT - 8, y + 4, f"{level:,g}", "end")]
    parts += [_text(_place(count, counts, _LEFT, _RIGHT), _BOTTOM + 18, str(count), "middle") for count in counts]
    parts.append(_text((_LEFT + _RIGHT) / 2, _BOTTOM + 36, "samples", "middle"))
    for index, (name, line) in enumerate(series.items()):
        colour, row = _COLOURS[index % len(_COLOURS)], _TOP + 20 * index
        placed = [(_place(x, counts, _LEFT, _RIGHT), _place(y, levels, _BOTTOM, _TOP), cut) for x, y, cut in line]
        path = " ".join(f"{x},{y}" for x, y, _ in placed)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [_mark(x, y, colour, cut) for x, y, cut in placed]
        parts += [_mark(_RIGHT + 20, row, colour, False), _text(_RIGHT + 30, row + 4, name)]
    if any(cut for _, _, cut in points):
        row = _TOP + 20 * len(series)
        parts += [_mark(_RIGHT + 20, row, "#111827", True), _text(_RIGHT + 30, row + 4, "did not finish")]
    head = f'viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}" font-family="sans-serif" font-size="12" fill="#111827"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {head}>', *parts, "</svg>\n"])


def scaling(rows: Sequence[Row]) -> dict[str, str]:
    """The plots of time and of memory, for one case's rows."""
    drawn = {}
    for key, name, unit in (("seconds", "time", "seconds"), ("peak_mb", "memory", "MB at the peak")):
        series: dict[str, list[Point]] = {}
        for row in rows:
            point = (row["samples"], max(row[key], _LEAST), row["failure"] is not None)
            series.setdefault(tool_title(row), []).append(point)
        if series:
            drawn[name] = line_plot(f"{case_named(rows[0]['case']).title}: {unit}", series)
    return drawn
