"""benchmarks/run, at toy size and without the peers."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import builders
import mobile_nets
import pytest
from example_runs import EXAMPLES, save_photos

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="benchmarks/run needs Linux or macOS")


@pytest.fixture
def run(program, tmp_path, conv_model, conv_data):
    """Runs one suite on the small model, and returns its rows."""
    save_photos(tmp_path / "photos", 1)
    variables = {"BENCHMARK_HOME": str(tmp_path / "home"), "BENCHMARK_PYTHON": sys.executable, "OCTILE": program}

    def rows(suite, *words, code=0):
        toy = ["--model", f"toy={conv_model}", "--samples", f"toy={conv_data}", "--case", "toy", "--suite", suite]
        command = [EXAMPLES.parent / "benchmarks/run", "photos", "-o", "out", *toy, *words]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return json.loads((tmp_path / f"out/{suite}.json").read_text())["rows"]

    return rows


def test_scaling_plots_each_number_of_samples(run, tmp_path):
    rows = run("scaling", "--count", "16", "--tool", "octile quick*")
    assert [(row["samples"], row["failure"]) for row in rows] == [(1, None), (4, None), (16, None)]
    line = ElementTree.parse(tmp_path / "out/scaling-toy-memory.svg").find("{*}polyline")
    assert len(line.get("points").split()) == 3


def test_the_judge_agrees_with_an_independent_measure(run, command, conv_model, conv_data, tmp_path):
    (row,) = run("refinements", "--tool", "octile quick")
    assert row["samples"] + row["held_out"] == 12
    command("quantize", conv_model, "--data", conv_data, "--effort", "quick", "-o", "q.onnx")
    expected = builders.sqnr(conv_model, tmp_path / "q.onnx", builders.samples(builders.conv_net(), 4, seed=1))
    assert row["sqnr_db"] == pytest.approx(expected, abs=1.5)


def test_a_run_is_stopped_at_the_memory_limit(run):
    (row,) = run("cost", "--tool", "ort-entropy", "--memory-limit", "1")
    assert row["failure"] == "stopped at 0.001 GB"


def test_a_tool_that_takes_no_data_is_given_none(run, tmp_path):
    (row,) = run("weights", "--tool", "octile weights4, no data")
    assert row["failure"] is None
    assert row["sqnr_db"] > 15
    assert "random" in (tmp_path / "out/logs/weights-toy-octile-weights4-no-data.log").read_text()


def test_the_memory_suite_finds_the_least_limit(run, command, conv_model, conv_data):
    (row,) = run("memory", "--count", "12", "--tool", "octile static onnxruntime")
    assert row["peak_mb"] <= row["limit_mb"]
    words = ["quantize", conv_model, "--data", conv_data, "--mode", "static", "--max-memory"]
    assert "needs about" in command.error(*words, f"{row['limit_mb'] - 1}MB", code=3)


def test_each_rewrite_is_timed_against_its_absence(run, tmp_path):
    model = mobile_nets.shufflenet()
    builders.save(model, tmp_path / "shuffled.onnx")
    builders.save_samples(builders.samples(model, 2), tmp_path / "shuffled")
    rows = run("rewrites", "--model", "toy=shuffled.onnx", "--samples", "toy=shuffled", "--tool", "* shuffles *")
    assert [(row["runtime"], row["rewrite"]) for row in rows] == [("onnxruntime", "shuffles"), ("openvino", "shuffles")]
    assert all(row["gain"] > 0 for row in rows)


def test_fitted_costs_make_a_target_file(command, program, conv_model, conv_data, tmp_path):
    words = [sys.executable, EXAMPLES.parent / "benchmarks/fit_costs.py", "onnxruntime", "mine.json"]
    words += ["--only", "Conv.pointwise", "--seconds", "0.01"]
    subprocess.run(words, cwd=tmp_path, env=os.environ | {"OCTILE": program}, check=True)
    costs = json.loads((tmp_path / "mine.json").read_text())["costs"]["Conv.pointwise"]
    assert all(len(each) == 4 and min(each) >= 0 and max(each) > 0 for each in costs.values())
    assert command.json("quantize", conv_model, "--data", conv_data, "--target", "mine.json")["sqnr_db"] > 25
