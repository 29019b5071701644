"""A decoder's weights in 4 bits, beside ONNX Runtime's: size, closeness to float on unseen text, and speed."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from bench import Bench, Row, Tool, megabytes, task_figures
from samples import Feed, dtype_of, inputs_of, written

_TIMED_CALLS = {"speedup": (1, 128), "prompt_speedup": (64, 0)}  # new tokens, and tokens in the cache
_INTEGER_TOOLS = (
    Tool("octile int4", ("--mode", "weights4")),
    Tool("octile int4 quick", ("--mode", "weights4", "--effort", "quick"), takes_data=False),
    Tool("ort-int4", takes_data=False),
    Tool("ort-int4-k-quant", takes_data=False),
)


def _halves(text: Path, folder: Path) -> list[Path]:
    lines = text.read_bytes().splitlines(keepends=True)
    paths = [folder / "first.txt", folder / "second.txt"]
    paths[0].write_bytes(b"".join(lines[: len(lines) // 2]))
    paths[1].write_bytes(b"".join(lines[len(lines) // 2 :]))
    return paths


def _call(model: Path, tokens: int, cached: int) -> Feed:
    """Inputs to time the model on, so their values do not matter."""
    decoder = json.loads(model.with_name("genai_config.json").read_text(encoding="utf-8"))["model"]["decoder"]
    cache = np.zeros((1, decoder["num_key_value_heads"], cached, decoder["head_size"]))
    rows = {
        "input_ids": np.arange(100, 100 + tokens)[None],
        "attention_mask": np.ones((1, cached + tokens)),
        "position_ids": np.arange(cached, cached + tokens)[None],
    }
    return {each.name: rows.get(each.name, cache).astype(dtype_of(each)) for each in inputs_of(model)}


def _judged(bench: Bench, case: str, tools: Sequence[Tool], calls: Mapping[str, tuple[int, int]]) -> list[Row]:
    model = bench.stock.model(case) / "model.onnx"
    seen, unseen = _halves(bench.stock.material(case).calibration, bench.stock.new_folder())
    results = [bench.run(tool, case, bench.count(case), model, seen) for tool in bench.wanted(*tools)]
    rows = {made: made.row() | {"float_mb": megabytes(model.parent)} for made in results}

    for key, (tokens, cached) in calls.items():
        folder = bench.stock.new_folder()
        written(iter([_call(model, tokens, cached)]), folder)
        verdicts = bench.judge(f"{case} {key}", "onnxruntime", model, folder, results)
        for made, verdict in zip(results, verdicts, strict=True):
            rows[made] |= {key: verdict.get("speedup"), "failure": rows[made]["failure"] or verdict["failure"]}

    if working := [made for made in results if not rows[made]["failure"]]:
        evaluation = bench.evaluate(case, model, [made.path for made in working], "--data", unseen)
        for made, figures, each in zip(working, task_figures(evaluation), evaluation["results"], strict=True):
            rows[made] |= figures | {"divergence": each["agreement"]["others"]["KL divergence"]}
    return list(rows.values())


def language(bench: Bench, case: str) -> list[Row]:
    return _judged(bench, case, _INTEGER_TOOLS, _TIMED_CALLS)


def fp4(bench: Bench, case: str) -> list[Row]:
    """The results are simulated, so they are not timed."""
    tools = [Tool(f"octile {form}", ("--weights", form, "--target", "tensorrt")) for form in ("nvfp4", "mxfp4")]
    return _judged(bench, case, tools, {})
