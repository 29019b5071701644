"""Where octile loses, found from the rows by fixed rules, so that the list can be neither stale nor hand-picked."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from bench import Row
from cases import case_named
from results import is_ours
from tables import RUNTIME_TITLES, figure, table, tool_title

_RATIO = 1.1  # of speed, size, time and memory
_DECIBELS = 1
_POINTS = 1
_LEAST_SPEEDUP = 1.05
_LEAST_DECIBELS = 15
_MOST_GROWTH = 1.2  # of the time for a node

# The suites in which octile's first row meets the other tools' rows, and whether plain inference is one of those.
_CONTESTS = {"calibration": True, "cost": False, "large": False, "quality": False, "language": False, "speech": False}


@dataclass(frozen=True)
class Loss:
    rule: str
    where: str
    ours: str
    beside: str = ""


@dataclass(frozen=True)
class _Measure:
    rule: str
    key: str
    lead: Callable[[float, float], float]  # of the other tool's figure over octile's
    margin: float
    shown: str | None = None


_MEASURES = (
    _Measure("Behind in the task's metric", "drop", lambda other, ours: ours - other, _POINTS, shown="score"),
    _Measure("Behind in SQNR", "sqnr_db", lambda other, ours: other - ours, _DECIBELS),
    _Measure("Changes more words", "word_errors", lambda other, ours: (ours - 1) / max(other, 1), _RATIO),
    _Measure("A slower result", "speedup", lambda other, ours: other / ours, _RATIO),
    _Measure("A larger result", "size_mb", lambda other, ours: ours / other, _RATIO),
    _Measure("Takes longer", "seconds", lambda other, ours: ours / other, _RATIO),
    _Measure("Takes more memory", "peak_mb", lambda other, ours: ours / other, _RATIO),
)

RULES = f"""\
- octile fails, or its result is under {_LEAST_SPEEDUP} times as fast as float, or keeps under {_LEAST_DECIBELS} dB.
- The task's metric is worse than float's, and the 95% interval of the difference does not hold 0.
- A peer is ahead by {_POINTS} point of the task's metric, or by {_DECIBELS} dB, or by a factor of
  {_RATIO} in speed, size, time, memory or changed words. A single word is let pass.
  For `--effort quick`, plain inference counts as a peer.
- A node of the long chain takes over {_MOST_GROWTH} times as long as one of the short chain."""


def _where(suite: str, row: Row) -> str:
    title = case_named(row["case"]).title
    if runtime := row.get("runtime"):
        return f"{title} for {RUNTIME_TITLES.get(runtime, f'`{runtime}`')}"
    return f"{title} at `--effort quick`" if suite == "calibration" else title


def _alone(where: str, ours: Row) -> Iterator[Loss]:
    for key, part in (("speedup", ""), ("prompt_speedup", ", on a prompt")):
        if ours.get(key) is not None and ours[key] < _LEAST_SPEEDUP:
            yield Loss("Hardly faster than float, or slower", where + part, figure(ours, key))
    for key in ("sqnr_db", "own_sqnr_db"):
        if ours.get(key) is not None and ours[key] < _LEAST_DECIBELS:
            yield Loss("Keeps little of the signal", where, figure(ours, key))
    if ours.get("drop", 0) > 0 and min(ours["interval"]) * max(ours["interval"]) > 0:
        score = f"{figure(ours, 'score')} {ours['metric']}"
        yield Loss("Worse than float", where, score, f"Float: {figure(ours, 'float_score')}")


def _against(where: str, ours: Row, others: Sequence[Row]) -> Iterator[Loss]:
    for measure in _MEASURES:
        key, shown = measure.key, measure.shown or measure.key
        leads = [
            (measure.lead(row[key], ours[key]), row) for row in others if None not in (row.get(key), ours.get(key))
        ]
        lead, best = max(leads, key=lambda pair: pair[0], default=(0, ours))
        if lead >= measure.margin:
            yield Loss(measure.rule, where, figure(ours, shown), f"{tool_title(best)}: {figure(best, shown)}")


def _contests(suite: str, rows: Sequence[Row]) -> Iterator[Loss]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(_where(suite, row), []).append(row)
    for where, group in groups.items():
        ours = next(filter(is_ours, group), None)
        if ours and not ours["failure"]:
            others = [row for row in group if not is_ours(row) and not row["failure"]]
            yield from _alone(where, ours)
            yield from _against(where, ours, [row for row in others if _CONTESTS[suite] or row["tool"] != "inference"])


def _growth(rows: Sequence[Row]) -> Iterator[Loss]:
    if working := sorted((row for row in rows if not row["failure"]), key=lambda row: row["nodes"]):
        short, long = working[0], working[-1]
        if long["seconds"] / long["nodes"] > _MOST_GROWTH * short["seconds"] / short["nodes"]:
            beside = f"{figure(short, 'nodes')} nodes: {figure(short, 'seconds')}"
            yield Loss("Time outgrows the graph", f"{figure(long, 'nodes')} nodes", figure(long, "seconds"), beside)


def losses(suites: Mapping[str, Sequence[Row]]) -> list[Loss]:
    """Sorted by rule, with the comparisons with peers last."""
    found = [
        Loss("Fails", f"{_where(suite, row)}, in the suite `{suite}`", f"{tool_title(row)}: {row['failure']}")
        for suite, rows in suites.items()
        for row in rows
        if is_ours(row) and row["failure"]
    ]
    found += [loss for suite in _CONTESTS for loss in _contests(suite, suites.get(suite, []))]
    found += _growth(suites.get("depth", []))
    order = [loss.rule for loss in found if loss.rule not in {measure.rule for measure in _MEASURES}]
    order += [measure.rule for measure in _MEASURES]
    return sorted(found, key=lambda loss: order.index(loss.rule))


def losses_table(suites: Mapping[str, Sequence[Row]]) -> str:
    lines = [(loss.rule, loss.where, loss.ours, loss.beside) for loss in losses(suites)]
    return table(("Loss", "Where", "octile", "Beside it"), lines) if lines else "No row meets any of these."
