"""What the summary, the JSON and the warnings say of a result, and where it is run."""

import json

import builders
import checks
import decoders
import numpy as np
import pytest
from onnx import TensorProto, helper

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")


def classifier(last=None):
    builder = builders.Builder()
    x = builder.node("Relu", builder.dense(builder.input("x", ["batch", 64]), 64, 64))
    scores = builder.dense(x, 64, 10)
    return builder.model(last(builder, scores) if last else builder.node("Softmax", scores))


def batches(count, rows):
    random = np.random.default_rng(0)
    return [{"x": random.normal(size=(rows, 64)).astype(np.float32)} for _ in range(count)]


def test_samples_that_are_checked_side_by_side_give_the_same_figures():
    alone, together = (
        octile.quantize(classifier(), batches(44, 4), quantize_all=True, threads=threads).report for threads in (1, 3)
    )
    assert together.sqnr_db == alone.sqnr_db > 20


def fragile():
    """The difference of two nearly equal products, which 8 bits cannot keep."""
    builder = builders.Builder()
    x = builder.input("x", ["batch", 64])
    weight = builder.random.normal(size=(64, 64)).astype(np.float32)
    nudged = weight + builder.random.normal(0, 1e-3, weight.shape).astype(np.float32)
    products = [builder.node("MatMul", x, builder.constant(each)) for each in (weight, nudged)]
    return builder.model(builder.node("Sub", *products))


def poor_warning(report):
    (warning,) = (each for each in report.warnings if each.startswith("POOR RESULT"))
    return warning


def test_the_json_has_the_task_and_counts_the_rows_of_batches():
    model, feeds = classifier(), batches(4, 16)
    result = checks.quantize(model, feeds)
    found, quantized = result.report.to_dict(), result.to_bytes()
    agreeing = [builders.run(model, feed)[0].argmax(1) == builders.run(quantized, feed)[0].argmax(1) for feed in feeds]
    task = found["task"]
    assert list(task) == ["name", "metric", "value", "interval", "samples"]
    assert (task["name"], task["samples"], found["verification"]["samples"]) == ("classify", 64, 64)
    assert task["value"] == pytest.approx(100 * np.mean(agreeing)) == result.report.task.value
    assert task["interval"][0] < task["value"] <= task["interval"][1]
    assert found["speedup_over_float32"] == found["speedup"] > 0
    assert found["timing_is_noisy"] is result.report.verification.timing.noisy
    assert result.report.verification.timing.inputs == "16x64"
    assert f": {task['metric']} {task['value']:.1f}% (" in str(result.report).splitlines()[0]
    assert octile.compare(model, quantized, feeds).verification.samples == 64


def test_the_task_can_be_named():
    model, feeds = classifier(), batches(2, 4)
    result = checks.quantize(model, feeds, task="signal")
    assert result.report.task.name == "signal"
    assert octile.compare(model, result.to_bytes(), feeds, task="signal").task.name == "signal"
    with pytest.raises(octile.InputError, match="--task detect needs boxes"):
        checks.quantize(model, feeds, task="detect")


def test_labels_are_not_signals():
    model = classifier(lambda builder, scores: builder.node("ArgMax", scores, axis=1, keepdims=0))
    report = checks.quantize(model, batches(4, 256)).report
    assert 90 < report.task.value < 100
    assert "POOR" not in str(report) and " dB" not in str(report)


def test_a_sequence_is_compared():
    model = fragile()
    model.graph.node.append(helper.make_node("SequenceConstruct", [model.graph.output[0].name], ["all"]))
    model.graph.output[0].CopyFrom(helper.make_tensor_sequence_value_info("all", TensorProto.FLOAT, None))
    assert checks.quantize(model, batches(2, 4)).report.sqnr_db < 10
    with pytest.raises(octile.LimitError, match="--min-sqnr 40 cannot be met"):
        checks.quantize(model, batches(2, 4), min_sqnr=40)


def test_what_was_not_compared_is_not_unchanged_and_meets_no_need():
    model = classifier(lambda builder, scores: builder.node("Cast", scores, to=TensorProto.STRING))
    report = checks.quantize(model, batches(2, 4)).report
    assert (report.sqnr_db, report.task.value, report.verification.outputs[0].compared) == (None, None, False)
    assert "outputs NOT compared" in str(report) and "unchanged" not in str(report)
    with pytest.raises(octile.LimitError, match="'cast0_out' could not be compared"):
        checks.quantize(model, batches(2, 4), min_sqnr=10)


def test_a_decoder_is_judged_by_its_tokens_and_timed_twice():
    report = octile.quantize(decoders.fused_decoder(), mode="weights4", effort="quick").report
    decoding = report.verification.timing.decoding
    assert report.task.name == "language" and decoding.cached_tokens == 15
    assert decoding.speedup == pytest.approx(decoding.float_ms / decoding.quantized_ms)
    assert "Fidelity  logits: " in str(report) and "decoding " in str(report).splitlines()[0]


def test_a_poor_result_on_invented_samples_is_flagged():
    warning = poor_warning(octile.quantize(fragile(), mode="weights8", quantize_all=True).report)
    assert "samples were invented" in warning and "preprocessed" not in warning


def test_advice_names_only_what_applies():
    report = checks.quantize(fragile(), batches(2, 4)).report
    assert report.verification.poor and ": POOR" in str(report).splitlines()[0]
    warning = poor_warning(report)
    assert "--effort standard" in warning and "leaving out --quantize-all" in warning
    assert "preprocessed" not in warning and "--min-sqnr" not in warning


def test_preprocessing_is_blamed_where_the_images_look_wrong():
    builder = builders.Builder()
    x = builder.node("Div", builder.input("image", [1, 3, 8, 8]), builder.constant(np.float32(255)))
    weight = builder.random.normal(size=(32, 3, 3, 3)).astype(np.float32)
    nudged = weight + builder.random.normal(0, 1e-3, weight.shape).astype(np.float32)
    model = builder.model(
        builder.node("Sub", *(builder.node("Conv", x, builder.constant(w)) for w in (weight, nudged)))
    )
    for top, blamed in [(1, True), (255, False)]:
        feeds = [{"image": builder.random.uniform(0, top, (1, 3, 8, 8)).astype(np.float32)} for _ in range(4)]
        assert ("preprocessed as in training" in poor_warning(checks.quantize(model, feeds).report)) == blamed


def test_a_model_that_stays_float_gains_no_speed_and_is_promised_no_cure():
    model, feeds = classifier(), batches(2, 4)
    result = octile.quantize(model, feeds, effort="quick", exclude_type=["MatMul"])
    assert result.report.speedup == 1
    assert "faster" not in str(result.report).splitlines()[0] and "overrules" not in str(result.report)
    comparison = octile.compare(model, result.to_bytes(), feeds)
    assert comparison.speedup == 1 and "faster" not in str(comparison)


def test_quantize_all_is_offered_where_it_helps():
    model = builders.conv_net(layers=2, channels=4)
    feeds = builders.samples(model, 2)
    assert "--quantize-all overrules that" in str(octile.quantize(model, feeds, effort="quick").report)
    assert checks.quantize(model, feeds).report.layers.integer == 2


def test_a_dry_run_starts_with_its_totals_and_folds_its_nodes():
    preview = octile.dry_run(builders.conv_net(layers=60, channels=16))
    lines = str(preview).splitlines()
    assert lines[2].split()[0] == "Layers" and len(lines) < 20 and len(preview.nodes) == 119


def test_compare_does_not_time_other_hardware():
    model, feeds = classifier(), batches(2, 4)
    comparison = octile.compare(model, checks.quantize(model, feeds, target="npu").to_bytes(), feeds)
    assert comparison.speedup is None and any("not timed" in note for note in comparison.notes)


@pytest.mark.parametrize("name", ["q.onnx", "q.xml"])
def test_compare_runs_a_result_on_its_own_runtime(name, tmp_path):
    openvino = pytest.importorskip("openvino")
    default = openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    model = builders.conv_net()
    feeds = builders.samples(model, 3)
    (tmp_path / "mine.json").write_text(json.dumps({"based_on": "openvino", "name": "mine"}))
    result = checks.quantize(model, feeds, target=str(tmp_path / "mine.json"))
    result.save(tmp_path / name)
    comparison = octile.compare(model, tmp_path / name, feeds)
    assert comparison.sqnr_db == pytest.approx(result.report.sqnr_db, abs=0.01)
    for check in (comparison.verification, result.report.verification):
        assert check.runtime.startswith("OpenVINO") and check.integer_layers_run == 3
        assert check.timing.float_type == default.replace("f32", "float32")
        assert (check.timing.float32_ms is None) == (default == "f32")
    assert bool(comparison.layers) == bool(comparison.operators) == name.endswith(".onnx")


def test_quick_loads_a_large_result_once_unless_its_sqnr_is_demanded():
    pytest.importorskip("openvino")
    model = builders.conv_net(layers=30, channels=16, side=8)
    feeds = builders.samples(model, 2)
    for need, once in [({}, True), ({"min_sqnr": 1}, False)]:
        report = checks.quantize(model, feeds, target="openvino", **need).report
        narrows = report.verification.timing.float_type != "float32"
        assert any("loads it by default" in note for note in report.notes) == (once and narrows)


def test_the_flag_for_samples_is_checked_first(command, conv_model, conv_data):
    start = ["quantize", conv_model, "--data", conv_data]
    assert "without --html" in command.error(*start, "--html-samples", 2)
    assert "from 0 to 16" in command.error(*start, "--html", "r.html", "--html-samples", 17)
    assert "no --no-verify" in command.error(*start, "--html", "r.html", "--html-samples", 2, "--no-verify")
