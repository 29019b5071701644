"""How good the results are, on samples that no tool saw: beside the peers, and without each refinement."""

from collections.abc import Sequence
from pathlib import Path

from bench import DEFAULT, Bench, Made, Row, Tool, megabytes, task_figures
from cases import case_named
from samples import Images, Sentences

NNCF_ON_OPENVINO = Tool("nncf-openvino", output="quantized.xml")
_REFINEMENTS = ("equalisation", "ranges", "rounding", "bias_correction", "repair")


def _tools(case: str, runtime: str) -> tuple[Tool, Tool]:
    if runtime == "openvino":
        return Tool("octile for openvino", ("--target", "openvino")), NNCF_ON_OPENVINO
    return DEFAULT, Tool(case_named(case).onnxruntime_peer)


def judged(bench: Bench, case: str, runtime: str, results: Sequence[Made], timed: bool = True) -> list[Row]:
    return bench.judge(case, runtime, bench.stock.model(case), bench.held_out(case), results, timed)


def typical(rows: Sequence[Row]) -> Row:
    """Of one tool's results from several counts of samples, that of median SQNR. A failure is never hidden."""
    if failed := [row for row in rows if row["failure"]]:
        return failed[0]
    ordered = sorted(rows, key=lambda row: row["sqnr_db"])
    spread = {"sqnr_range": [ordered[0]["sqnr_db"], ordered[-1]["sqnr_db"]], "counts": [row["samples"] for row in rows]}
    return ordered[(len(rows) - 1) // 2] | (spread if len(rows) > 1 else {})


def _scores(bench: Bench, name: str, results: Sequence[Path]) -> list[Row]:
    case = case_named(name)
    material = bench.stock.material(name)
    flags: list[str | Path] = ["--data", material.validation, "--labels", material.labels]
    if isinstance(case.inputs, Sentences):
        # Labels without names must be as many as the samples that are scored.
        table = bench.stock.new_folder() / "sentences.tsv"
        table.write_bytes(
            b"".join(material.validation.read_bytes().splitlines(keepends=True)[: 1 + bench.scored(name)])
        )
        flags = ["--data", table, "--labels", table, "--tokenizer", case.inputs.file()]
    elif isinstance(case.inputs, Images) and case.inputs.preset:
        flags += ["--preprocess", case.inputs.preset]
    return task_figures(bench.evaluate(name, bench.stock.model(name), results, *flags))


def quality(bench: Bench, name: str) -> list[Row]:
    case, rows = case_named(name), []
    counts = dict.fromkeys(bench.count(name, count) for count in case.counts)
    paths: dict[tuple[str, int], Path] = {}
    for runtime in case.runtimes:
        tools = bench.wanted(*_tools(name, runtime))
        results = [bench.result(tool, name, count) for tool in tools for count in counts]
        paths |= {(made.tool.name, made.samples): made.path for made in results}
        verdicts = judged(bench, name, runtime, results)
        rows += [typical([row for row in verdicts if row["tool"] == tool.name]) for tool in tools]
    working = [row for row in rows if not row["failure"]]
    if working and case.scored and name not in bench.stock.sample_folders:
        scores = _scores(bench, name, [paths[row["tool"], row["samples"]] for row in working])
        for row, figures in zip(working, scores, strict=True):
            row |= figures
    return [row | {"float_mb": megabytes(bench.stock.model(name))} for row in rows]


def refinements(bench: Bench, case: str) -> list[Row]:
    without = [Tool(f"octile without {step}", ("--without", step)) for step in _REFINEMENTS]
    tools = bench.wanted(DEFAULT, *without, Tool("octile quick", ("--effort", "quick")))
    return judged(bench, case, "onnxruntime", [bench.result(tool, case, bench.count(case)) for tool in tools], False)
