"""--tune. What it chooses depends on the machine, so these tests hold whatever it chooses."""

import shlex

import builders
import checks
import mobile_nets
import onnx
import pytest


@pytest.fixture
def words(tmp_path):
    model = mobile_nets.shufflenet(side=24)
    builders.save(model, tmp_path / "net.onnx")
    builders.save_samples(builders.samples(model, 24), tmp_path / "data")
    return ["quantize", "net.onnx", "--data", "data", "-o", "q.onnx"]


def tuning_of(report):
    (step,) = (each for each in report["refinements"] if each["name"] == "tuning")
    return step


@pytest.mark.parametrize("target", ["onnxruntime", "openvino"])
def test_the_saved_plan_reproduces_the_choice(command, tmp_path, words, target):
    report = command.json(*words, "--target", target, "--tune", "--tune-seconds", 3, "--save-plan", "plan.json")
    assert "candidates" in tuning_of(report)["detail"]
    assert report["sqnr_db"] > 24
    command("apply", "net.onnx", "plan.json", "-o", "again.onnx")
    assert (tmp_path / "again.onnx").read_bytes() == (tmp_path / "q.onnx").read_bytes()


def test_the_search_stops_when_its_time_is_up(command, words):
    report = command.json(*words, "--tune", "--tune-seconds", 1e-9, "--effort", "quick")
    assert "1 candidate, until --tune-seconds ran out" in tuning_of(report)["detail"]


def test_weights_use_the_full_range_only_where_it_gives_the_right_answers(command, tmp_path, conv_model, conv_data):
    words = ["quantize", conv_model, "--data", conv_data, "--quantize-all", "--effort", "quick", "-o", "q.onnx"]
    said = command(*words, "--tune", "--tune-seconds", 1e-9)
    result = onnx.load(tmp_path / "q.onnx")
    largest = max(abs(each.astype(int)).max() for each in checks.constants_of(result).values() if each.ndim == 4)
    assert largest == (127 if "cannot saturate" in said.stdout + said.stderr else 64)
    feeds = builders.samples(builders.conv_net(), 4)
    literal, real = (checks.worst_db(builders.conv_net(), result, feeds, literal=each) for each in (True, False))
    assert real == pytest.approx(literal, abs=0.3)


def test_without_it_every_run_gives_the_same_file(command, tmp_path, words):
    results = set()
    for threads in (1, 2):
        command(*words, "--threads", threads)
        results.add((tmp_path / "q.onnx").read_bytes())
    assert len(results) == 1


def test_each_candidate_names_the_flags_that_give_it(command, tmp_path):
    model = builders.conv_net(layers=8, channels=64)
    builders.save(model, tmp_path / "net.onnx")
    builders.save_samples(builders.samples(model, 24), tmp_path / "data")
    words = ["quantize", "net.onnx", "--data", "data", "--effort", "thorough"]
    candidates = command.json(*words)["candidates"]
    assert [each["flags"] for each in candidates].count("") == 1
    best = max(candidates, key=lambda each: each["sqnr_db"])
    assert best["flags"].startswith("--min-sqnr")
    assert command.json(*words, *shlex.split(best["flags"]))["sqnr_db"] == pytest.approx(best["sqnr_db"], abs=1.5)
