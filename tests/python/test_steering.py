"""Refining and repair follow the task's answers, and the summary lists only real gains."""

import builders
import checks
import numpy as np
import pytest
from test_refinements import REFINEMENTS, one_harmful_layer, uneven_convs

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")


def lifted(result):
    return {each.node for each in result.plan.decisions if each.cause == "sensitive"}


def codebook_model():
    """An encoder whose output picks the nearest of many entries, which a decoder then reads."""
    builder = builders.Builder()
    x = builder.input("x", [64, 256])
    for index in range(4):
        x = builder.node("Tanh", builder.dense(x, 256, 256, name=f"encoder{index}"))
    index = builder.node("ArgMax", builder.dense(x, 256, 512, name="encoder4"), axis=-1, keepdims=0, name="pick")
    x = builder.node("Gather", builder.weight(512, 256), index)
    for index in range(3):
        x = builder.dense(builder.node("Tanh", x), 256, 256, name=f"decoder{index}")
    return builder.model(x)


def test_the_layers_before_a_codebook_are_protected():
    model = codebook_model()
    result = octile.quantize(model, builders.samples(model, 16))
    assert lifted(result) == {f"encoder{index}" for index in range(5)}
    assert checks.worst_db(model, result.to_onnx(), builders.samples(model, 4, seed=1)) > 25


def test_they_are_named_where_no_trial_runs_and_the_advice_works():
    model = codebook_model()
    feeds = builders.samples(model, 8)
    (note,) = (each for each in octile.quantize(model, feeds, effort="quick").report.notes if "discrete choice" in each)
    assert "'pick'" in note and "5 quantized layers" in note and "--exclude-between 'encoder0:pick'" in note
    assert octile.quantize(model, feeds, effort="quick", exclude_between="encoder0:pick").report.sqnr_db > 25


def test_a_need_that_is_met_anyway_changes_nothing():
    model = one_harmful_layer()
    feeds = builders.samples(model, 24)
    usual = octile.quantize(model, feeds, without="equalisation")
    assert lifted(usual)
    for need in ({"metric": lambda path: 1.0, "max_drop": 0}, {"min_sqnr": -10}):
        assert octile.quantize(model, feeds, without="equalisation", **need).to_bytes() == usual.to_bytes()


def test_a_model_that_gains_no_speed_is_repaired_to_high_fidelity_and_stays_small():
    builder = builders.Builder()
    x = builder.input("x", [1, 64, 16, 16])
    for _ in range(8):
        x = builder.conv(x, 64, 64, kernel=1)
    # Float work that dwarfs the layers'.
    x = builder.node("Tile", x, builder.constant(np.array([1, 1, 16, 8])))
    model = builder.model(
        builder.node("AveragePool", builder.node("Softsign", x), kernel_shape=[2, 2], strides=[16, 8])
    )
    feeds = builders.samples(model, 24)
    plain, repaired = (octile.quantize(model, feeds, task="signal", without=without) for without in ("repair", None))
    assert repaired.report.layers.integer == 0
    assert plain.report.sqnr_db < 22 < 30 < repaired.report.sqnr_db
    assert repaired.report.bytes < 0.6 * repaired.report.float_bytes


@pytest.mark.parametrize("effort", ["standard", "thorough"])
def test_steps_go_by_the_names_of_without_and_each_kept_one_gained(effort):
    model = uneven_convs()
    steps = octile.quantize(model, builders.samples(model, 24), effort=effort).report.refinements
    assert {each.name for each in steps} <= set(REFINEMENTS)
    gains = [float(each.detail.split()[0]) for each in steps if each.kept and " dB" in each.detail]
    assert gains and min(gains) >= 0.1


def test_a_slow_model_of_two_layers_is_not_called_too_large():
    model = builders.conv_net(layers=2, channels=128, side=96)
    notes = octile.quantize(model, builders.samples(model, 8)).report.notes
    assert not [note for note in notes if "too large" in note or "too long" in note]


def close_classifier(folder):
    """Its classes are so alike that 8 bits change some answers. The labels are the float model's own."""
    builder = builders.Builder()
    x = builder.input("x", [1, 256])
    for _ in range(3):
        x = builder.node("Tanh", builder.dense(x, 256, 256))
    weight = builder.random.normal(0, 1 / 16, (256, 1)) + builder.random.normal(0, 1 / 40, (256, 200))
    model = builder.model(
        builder.node("Softmax", builder.node("MatMul", x, builder.constant(weight.astype(np.float32))))
    )
    builders.save(model, folder / "net.onnx")
    feeds = builders.samples(model, 96)
    files = sorted(builders.save_samples(feeds, folder / "data").iterdir())
    answers = (builders.run(model, feed)[0].argmax() for feed in feeds)
    (folder / "labels.txt").write_text(
        "".join(f"{file.name} {label}\n" for file, label in zip(files, answers, strict=True))
    )
    return model, feeds


@pytest.mark.parametrize("labels", [(), ("--labels", "labels.txt")])
def test_max_drop_holds_the_tasks_metric_from_the_command(command, tmp_path, labels):
    close_classifier(tmp_path)

    def drop(*need):
        command("quantize", "net.onnx", "--data", "data", "-o", "out.onnx", *need)
        found = command.json("evaluate", "net.onnx", "out.onnx", "--data", "data", *labels)
        return found["float"] - found["quantized"]

    assert drop() > 0
    assert drop("--max-drop", 0, *labels) == 0


def test_max_drop_uses_the_kept_samples_of_a_reader(tmp_path):
    model, feeds = close_classifier(tmp_path)
    result = octile.quantize(model, iter(feeds), max_drop=0)
    assert any("the metric falls by 0" in each.detail for each in result.report.refinements)
    with pytest.raises(octile.InputError, match="must be a path"):
        octile.quantize(model, iter(feeds), max_drop=0, labels=tmp_path / "labels.txt")


def test_a_drop_that_cannot_be_measured_or_steered_is_refused(command, conv_model, conv_data):
    words = ["quantize", conv_model, "--data", conv_data]
    assert "--min-sqnr" in command.error(*words, "--task", "signal", "--max-drop", 1)
    assert "without --max-drop" in command.error(*words, "--labels", conv_data)
    assert "steers repair" in command.error(*words, "--max-drop", 1, "--effort", "quick")
