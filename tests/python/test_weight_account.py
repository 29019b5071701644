"""Every large constant is stored in 8 bits or has a true reason, and the summary accounts for the bytes."""

import builders
import checks
import numpy as np
import pytest
from exports import Export, product
from harness import ROOT

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")


def wide_groups(result):
    return [each for each in result.report.weights if each.reason]


def with_added_constant(array):
    net = Export()
    return net.model(net.node("Add", net.dense(net.input("x", [len(array), 64]), 64, 64), net.constant(array)))


@pytest.mark.parametrize("mode", ["auto", "weights8", "weights4"])
def test_the_account_adds_up_and_inspect_gives_the_same(command, tmp_path, mode):
    model = builders.mlp(layers=3)
    result = checks.quantize(model, builders.samples(model, 4), mode=mode, exclude="matmul1")
    assert sum(each.bytes for each in result.report.weights) == sum(
        each.nbytes for each in checks.constants_of(result.to_onnx()).values()
    )
    counts = {each.form: each.weights for each in result.report.weights if each.form != "small"}
    assert counts == {"4 bits" if mode == "weights4" else "8 bits": 2 * 128 * 128, "float32": 128 * 128}
    assert octile.inspect(result).weights == result.report.weights
    result.save(tmp_path / "q.onnx")
    assert "65.5 kB in float32, as 'weight2'" in command("inspect", "q.onnx").stdout


@pytest.mark.parametrize(("layers", "warns"), [(9, True), (10, False)])
def test_a_warning_comes_when_over_a_tenth_stays_float(layers, warns):
    result = octile.quantize(builders.mlp(layers, 32), mode="weights8", exclude="matmul0", no_verify=True)
    assert any("keep more than 8 bits" in each for each in result.report.warnings) == warns


def test_a_warning_comes_when_the_file_grows():
    model = builders.conv_net(layers=2, channels=2)
    report = checks.quantize(model, builders.samples(model, 2)).report
    assert report.bytes > report.float_bytes
    assert any("larger than the model" in each and "of nodes and notes" in each for each in report.warnings)


def test_a_grid_of_positions_takes_16_bits_and_stays_exact():
    grid = np.arange(64 * 64, dtype=np.float32).reshape(64, 64) - 0.5
    result = octile.quantize(with_added_constant(grid), mode="weights8")
    (group,) = wide_groups(result)
    assert group.form == "int16"
    assert "no layer's weights" in group.reason
    restored = checks.constants_of(checks.optimised(result.to_onnx())).values()
    assert any(np.array_equal(each, grid) for each in restored)


def test_a_mask_stays_float():
    mask = np.triu(np.full((64, 64), -np.inf, np.float32), 1)
    (group,) = wide_groups(octile.quantize(with_added_constant(mask), mode="weights8", no_verify=True))
    assert group.form == "float32"
    assert "huge values" in group.reason


@pytest.mark.parametrize(("layers", "form"), [(5, "int16"), (7, "float32")])
def test_the_last_fiftieth_is_left_as_it_is(layers, form):
    net = Export()
    x = net.node("Add", net.input("x", [8, 64]), net.weight(8, 64))
    for _ in range(layers):
        x = net.dense(x, 64, 64)
    (group,) = wide_groups(octile.quantize(net.model(x), mode="weights8", no_verify=True))
    assert group.form == form


def test_a_float_weight_that_8_bits_would_hurt_keeps_16():
    """A large common part cancels in the second product, and leaves the rounding of it."""
    net = Export()
    x = net.node("MatMul", net.input("x", [4, 8, 64]), net.weight(4, 64, 64))
    x = net.node("Sub", x, net.node("ReduceMean", x, axes=[-1]))
    model = net.model(net.node("MatMul", x, net.constant(net.random.normal(100, 1, (4, 64, 32)).astype(np.float32))))
    feeds = builders.samples(model, 12)
    judged, forced = (octile.quantize(model, feeds, quantize_all=each) for each in (False, True))
    assert [(each.form, each.names) for each in wide_groups(judged)] == [("int16", ["weight1"])]
    assert wide_groups(forced) == []
    assert checks.worst_db(model, judged.to_onnx(), feeds) > 35 > 20 > checks.worst_db(model, forced.to_onnx(), feeds)


def test_a_stated_need_holds_for_stored_weights_too():
    model = product("MatMul", [4, 8, 64], (4, 64, 32))
    assert octile.quantize(model, builders.samples(model, 12), min_sqnr=55).report.sqnr_db > 55


def test_an_edited_plan_keeps_the_stored_weights(tmp_path):
    net = Export()
    x = net.dense(net.dense(net.input("x", [4, 8, 64]), 64, 64), 64, 64)
    model = net.model(net.node("Add", net.node("MatMul", x, net.weight(4, 64, 64)), net.weight(4, 8, 64)))
    result = checks.quantize(model, builders.samples(model, 4))
    octile.save_plan(result, tmp_path / "plan.json")
    assert octile.apply(model, tmp_path / "plan.json").to_bytes() == result.to_bytes()
    plan = octile.load_plan(tmp_path / "plan.json")
    plan.precisions["matmul0"] = "weights8"
    forms = [
        (each.form, each.weights, each.reason)
        for each in octile.apply(model, plan).report.weights
        if each.form != "small"
    ]
    assert forms == [(each.form, each.weights, each.reason) for each in result.report.weights if each.form != "small"]


@pytest.mark.parametrize(("version", "reason"), [(1, "records no reason"), (2, "Narrow that rule")])
def test_the_metadata_of_each_version_is_read(version, reason):
    found = octile.inspect(ROOT / f"tests/data/result-v{version}.onnx")
    assert [each.cause for each in found.plan.decisions if each.layer] == ["requested", "excluded"]
    (group,) = (each for each in found.weights if each.reason)
    assert reason in group.reason
