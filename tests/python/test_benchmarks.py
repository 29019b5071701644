"""benchmarks/run at toy size and without the peers, and publishing from made-up rows."""

import json
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import builders
import mobile_nets
import pytest
from harness import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="benchmarks/run needs Linux")

BENCHMARKS = ROOT / "benchmarks"


@pytest.fixture
def bare_run(program, tmp_path):
    """Returns what benchmarks/run said on standard error."""
    variables = {"BENCHMARK_HOME": str(tmp_path / "home"), "BENCHMARK_PYTHON": sys.executable, "OCTILE": program}

    def said(*words, code=0):
        command = [BENCHMARKS / "run", "-o", "out", *words]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stderr

    return said


@pytest.fixture
def toy(conv_model, conv_data):
    return ["--model", f"toy={conv_model}", "--samples", f"toy={conv_data}", "--case", "toy"]


@pytest.fixture
def run(bare_run, toy, tmp_path):
    """Runs one suite on the small model, and returns its rows."""

    def rows(suite, *words):
        bare_run(*toy, "--suite", suite, *words)
        return json.loads((tmp_path / f"out/{suite}.json").read_text())["rows"]

    return rows


def test_scaling_plots_each_number_of_samples(run, tmp_path):
    rows = run("scaling", "--count", "16", "--tool", "octile quick*")
    assert [(row["samples"], row["failure"]) for row in rows] == [(1, None), (4, None), (16, None)]
    line = ElementTree.parse(tmp_path / "out/scaling-toy-memory.svg").find("{*}polyline")
    assert len(line.get("points").split()) == 3


def test_the_judge_agrees_with_an_independent_measure(run, command, conv_model, conv_data, tmp_path):
    (row,) = run("refinements", "--tool", "octile quick")
    command("quantize", conv_model, "--data", conv_data, "--effort", "quick", "-o", "q.onnx")
    expected = builders.sqnr(conv_model, tmp_path / "q.onnx", builders.samples(builders.conv_net(), 4, seed=1))
    assert row["sqnr_db"] == pytest.approx(expected, abs=1.5)


def test_a_run_is_stopped_at_the_memory_limit(run):
    (row,) = run("cost", "--tool", "nncf", "--memory-limit", "1")
    assert row["failure"] == "stopped at 0.001 GB"


def test_suites_share_a_result_of_the_same_settings(bare_run, toy):
    said = bare_run(*toy, "--suite", "cost", "refinements", "--tool", "octile default", "--repeats", "2")
    assert said.count("toy 32 octile default:") == 2
    assert "judge onnxruntime" in said


def test_the_memory_suite_finds_the_least_limit(run, command, conv_model, conv_data):
    (row,) = run("memory", "--count", "12", "--tool", "octile auto onnxruntime")
    assert row["peak_mb"] <= row["limit_mb"]
    words = ["quantize", conv_model, "--data", conv_data, "--max-memory"]
    assert "needs about" in command.error(*words, f"{row['limit_mb'] - 1}MB", code=3)


def test_each_rewrite_is_timed_against_its_absence(run, tmp_path):
    model = mobile_nets.shufflenet()
    builders.save(model, tmp_path / "shuffled.onnx")
    builders.save_samples(builders.samples(model, 2), tmp_path / "shuffled")
    words = ["--model", "toy=shuffled.onnx", "--samples", "toy=shuffled", "--tool", "* shuffles onnxruntime"]
    (row,) = run("rewrites", *words)
    assert (row["runtime"], row["rewrite"]) == ("onnxruntime", "shuffles")
    assert row["gain"] > 0


def test_resuming_keeps_finished_rows_of_the_same_settings(run, bare_run, toy):
    words = ["--tool", "octile*", "--repeats", "1"]
    assert run("calibration", *words) == run("calibration", *words, "--resume")
    assert "would mix" in bare_run(*toy, "--suite", "calibration", *words, "--count", "2", "--resume", code=2)


def test_measuring_one_case_again_leaves_the_others(run, tmp_path):
    run("depth", "--repeats", "1")
    path = tmp_path / "out/depth.json"
    path.write_text(path.read_text().replace('"toy"', '"other"'))
    assert [each["case"] for each in run("depth", "--repeats", "1")] == ["other", "toy"]


def test_a_case_without_its_model_is_skipped(bare_run, toy):
    said = bare_run(*toy, "yunet", "--suite", "depth", "--repeats", "1")
    assert "Skipped: depth on yunet needs yunet.onnx in a folder given with --models" in said


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--publish"], "quality on resnet18 needs --imagenet"),
        (["--publish", "--count", "2"], "cannot go with --count"),
        (["--about", "Photos."], "no effect without --publish"),
        (["--suite", "memory", "--repeats", "2"], "--repeats has no effect"),
        (["--suite", "cost", "--case", "whisper"], "none of the chosen suites runs 'whisper'"),
        (["--text", "./absent.txt"], "--text: './absent.txt' is not a file"),
        (["--resume"], "finds no results"),
    ],
)
def test_bad_usage_is_refused_before_any_work(bare_run, tmp_path, words, message):
    assert message in bare_run(*words, code=2)
    assert not (tmp_path / "out").exists()


def test_fitted_costs_make_a_target_file(command, program, conv_model, conv_data, tmp_path):
    words = [sys.executable, BENCHMARKS / "fit_costs.py", "onnxruntime", "mine.json"]
    words += ["--only", "Conv.pointwise", "--seconds", "0.01"]
    subprocess.run(words, cwd=tmp_path, env=os.environ | {"OCTILE": program}, check=True)
    costs = json.loads((tmp_path / "mine.json").read_text())["costs"]["Conv.pointwise"]
    assert all(len(each) == 4 and min(each) >= 0 and max(each) > 0 for each in costs.values())
    assert command.json("quantize", conv_model, "--data", conv_data, "--target", "mine.json")["sqnr_db"] > 25


# Each suite's tools, in its own order. With these figures octile ties with every peer.
TOOLS = {
    "calibration": ["inference", "octile quick entropy"],
    "cost": ["inference", "octile default", "nncf"],
    "html": ["inference", "octile with html"],
    "large": ["inference", "octile default", "nncf"],
    "quality": ["octile default", "ort-percentile", "octile for openvino", "nncf-openvino"],
    "refinements": ["octile default", "octile without repair", "octile quick"],
    "language": ["octile int4", "ort-int4"],
    "speech": ["octile default", "ort-dynamic-folder"],
}
FIGURES = {"samples": 32, "runs": 3, "seconds": 10, "time_ratio": 1, "peak_mb": 100, "nodes": 1000, "failure": None}
FIGURES |= {"sqnr_db": 30, "speedup": 2, "size_mb": 5, "divergence": 0.1, "word_errors": 0, "words": 100}
FIGURES |= {"metric": "top-1", "scored": 80, "float_score": 80, "score": 80, "drop": 0, "interval": [-1, 1]}
RUNTIMES = {"qnn": "qnn", "rknn": "rknn", "memory": "openvino", "quality": "onnxruntime"}


class WholeRun:
    """Made-up results of every published suite, and a copy of the pages to publish them into."""

    def __init__(self, folder, cases):
        self.folder, self.records = folder, {}
        shutil.copy(ROOT / "README.md", folder)
        for suite, names in cases.items():
            rows = [
                FIGURES | {"case": case, "tool": tool, "runtime": "openvino" if "vino" in tool else RUNTIMES.get(suite)}
                for case in names
                for tool in TOOLS.get(suite, ["octile default"])
            ]
            setting = {"machine": "2 cores of an abacus", "versions": "octile 9", "build": "a", "trial": ""}
            record = {"setting": setting, "command": "benchmarks/run --publish", "about": "Made up."}
            self.records[suite] = record | {"seconds": dict.fromkeys(names, 60), "rows": rows}

    def row(self, suite, case, tool):
        return next(row for row in self.records[suite]["rows"] if (row["case"], row["tool"]) == (case, tool))

    def publish(self, code=0):
        """Returns the page, or the refusal."""
        for suite, record in self.records.items():
            (self.folder / f"{suite}.json").write_text(json.dumps(record))
        words = [sys.executable, BENCHMARKS / "publish.py", self.folder, self.folder]
        done = subprocess.run(words, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stderr if code else (self.folder / "docs/performance.md").read_text(encoding="utf-8")

    def losses(self):
        return re.findall(r"^\| (.*?) ?\|$", self.publish().split("## Where octile loses")[1], re.MULTILINE)[2:]


@pytest.fixture(scope="module")
def published_cases():
    script = "import json, suites; print(json.dumps({key: each.cases for key, each in suites.PUBLISHED.items()}))"
    return json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=BENCHMARKS))


@pytest.fixture
def whole(tmp_path, published_cases):
    return WholeRun(tmp_path, published_cases)


def test_publishing_fills_the_page_and_only_the_figures_of_the_readme(whole, tmp_path):
    whole.row("cost", "resnet18", "octile default")["time_ratio"] = 2 ** len(whole.records["cost"]["seconds"])
    page = whole.publish()
    assert "2 cores of an abacus" in page and "Made up." in page and "benchmarks/run --publish\n" in page
    assert re.search(r"Geometric mean [| ]* 2\.00× \| 1\.00×", page)
    assert "No row meets any of these." in page
    ElementTree.parse(tmp_path / "docs/images/scaling-time.svg")

    before, after = ((folder / "README.md").read_text(encoding="utf-8") for folder in (ROOT, tmp_path))
    assert "abacus" in after and "| 2.00× | NNCF: 1.00× |" in after
    section = re.compile(r"## Figures\n.*?\|\n(?!\|)", re.DOTALL)
    assert section.sub("", before) == section.sub("", after)
    whole.publish()
    assert (tmp_path / "README.md").read_text(encoding="utf-8") == after


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda records: records.pop("speech"), "Missing: speech on whisper"),
        (lambda records: records["quality"]["seconds"].pop("yunet"), "Missing: quality on yunet"),
        (lambda records: records["cost"]["setting"].update(machine="another"), "machine"),
        (lambda records: records["cost"]["setting"].update(build="b"), "build 'a' and 'b'"),
        (lambda records: [each["setting"].update(trial="--count 2") for each in records.values()], "a trial"),
        (lambda records: records["cost"].pop("setting"), "does not hold results"),
    ],
)
def test_publishing_refuses_what_is_not_one_whole_run(whole, tmp_path, spoil, message):
    spoil(whole.records)
    assert message in whole.publish(code=2)
    assert not (tmp_path / "docs").exists()
    assert (tmp_path / "README.md").read_bytes() == (ROOT / "README.md").read_bytes()


def test_each_rule_finds_its_loss(whole):
    whole.row("quality", "yunet", "octile default").update(speedup=1.0, sqnr_db=12)
    whole.row("quality", "resnet18", "octile for openvino").update(score=78, drop=2, interval=[-3, -1])
    whole.row("language", "smollm2", "ort-int4").update(size_mb=4)
    whole.row("speech", "whisper", "octile default").update(word_errors=4)
    whole.row("cost", "minilm", "nncf").update(seconds=5)
    whole.row("calibration", "resnet50", "inference").update(peak_mb=50)
    whole.row("depth", "chain_10000", "octile default").update(nodes=10000, seconds=150)
    assert whole.losses() == [
        "Worse than float | ResNet-18 for OpenVINO | 78.0 top-1 | Float: 80.0",
        "Hardly faster than float, or slower | YuNet for ONNX Runtime | 1.00× | ",
        "Keeps little of the signal | YuNet for ONNX Runtime | 12.0 dB | ",
        "Time outgrows the graph | 10,000 nodes | 150.0 s | 1,000 nodes: 10.0 s",
        "Behind in the task's metric | ResNet-18 for OpenVINO | 78.0 | NNCF: 80.0",
        "Behind in SQNR | YuNet for ONNX Runtime | 12.0 dB | ONNX Runtime, percentile: 30.0 dB",
        "Changes more words | Whisper-tiny | 4 | ONNX Runtime, dynamic: 0",
        "A slower result | YuNet for ONNX Runtime | 1.00× | ONNX Runtime, percentile: 2.00×",
        "A larger result | SmolLM2-135M | 5.0 MB | ONNX Runtime, 4 bits: 4.0 MB",
        "Takes longer | MiniLM | 10.0 s | NNCF: 5.0 s",
        "Takes more memory | ResNet-50 at `--effort quick` | 100 MB | Plain inference: 50 MB",
    ]


def test_a_narrow_lead_or_a_failed_peer_is_no_loss(whole):
    whole.row("quality", "yunet", "ort-percentile").update(speedup=2.1, sqnr_db=30.9, size_mb=4.7, drop=-0.9)
    whole.row("quality", "yunet", "octile for openvino").update(score=79.5, drop=0.5, interval=[-1.5, 0.5])
    whole.row("large", "restorer512", "nncf").update(seconds=1, failure="stopped at 9 GB")
    whole.row("cost", "minilm", "inference").update(seconds=1)
    assert whole.losses() == []


def test_failures_are_published_as_such(whole):
    for record in whole.records.values():
        kept = ("case", "tool", "runtime", "samples", "runs", "nodes", "seconds", "peak_mb")
        record["rows"] = [{key: row[key] for key in kept} | {"failure": "fails (1)"} for row in record["rows"]]
    ours = sum(row["tool"].startswith("octile") for record in whole.records.values() for row in record["rows"])
    assert [loss.split(" | ")[0] for loss in whole.losses()] == ["Fails"] * ours
