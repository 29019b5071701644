"""How good the results are, on samples that no tool saw: beside the peers, and without each refinement."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from bench import Bench, Row, Tool
from cases import CASES

_DEFAULT = Tool("octile default", ())
_ON_EACH_RUNTIME = (
    ("onnxruntime", _DEFAULT),
    ("onnxruntime", Tool("ort-minmax")),
    ("onnxruntime", Tool("ort-percentile")),
    ("openvino", Tool("octile for openvino", ("--target", "openvino"))),
    ("openvino", Tool("nncf")),
)
_REFINEMENTS = ("equalisation", "ranges", "rounding", "bias_correction", "repair")


def judged(bench: Bench, suite: str, case: str, runs: Sequence[tuple[str, Tool]]) -> Iterator[Row]:
    seen, unseen = bench.split(case, bench.count(case, CASES[case].quality_samples if case in CASES else None))
    data, held_out = bench.folder(seen, len(seen)), bench.folder(unseen, len(unseen))
    for runtime, tool in runs:
        if not bench.wants(tool.name):
            continue
        spent, output = bench.quantize(suite, tool, case, data)
        row = {"model": case, "runtime": runtime, "samples": len(seen), "held_out": len(unseen), "tool": tool.name}
        verdict = {} if spent.failure else bench.judge(f"{suite} {case} {tool.name}", runtime, case, output, held_out)
        yield row | asdict(spent) | verdict


def quality(bench: Bench) -> Iterator[Row]:
    for case in bench.cases("resnet18", "resnet50", "vit_base", "minilm", "distilbert_sst2"):
        yield from judged(bench, "quality", case, _ON_EACH_RUNTIME)


def weights(bench: Bench) -> Iterator[Row]:
    tools = [
        Tool("octile weights4", ("--mode", "weights4")),
        Tool("nncf-int4"),
        Tool("octile weights4, no data", ("--mode", "weights4"), takes_data=False),
        Tool("ort-int4"),
        Tool("octile dynamic, no data", ("--mode", "dynamic"), takes_data=False),
        Tool("ort-dynamic"),
    ]
    for case in bench.cases("smollm2", "distilbert_sst2"):
        yield from judged(bench, "weights", case, [("onnxruntime", tool) for tool in tools])


def refinements(bench: Bench) -> Iterator[Row]:
    tools = [
        _DEFAULT,
        *(Tool(f"octile without {step}", ("--without", step)) for step in _REFINEMENTS),
        Tool("octile quick", ("--effort", "quick")),
    ]
    for case in bench.cases("resnet18", "minilm", "distilbert_sst2"):
        default = None
        for row in judged(bench, "refinements", case, [("onnxruntime", tool) for tool in tools]):
            if row["tool"] == _DEFAULT.name:
                default = row.get("sqnr_db")
            elif default is not None and "sqnr_db" in row:
                row["sqnr_change"] = row["sqnr_db"] - default
            yield row
