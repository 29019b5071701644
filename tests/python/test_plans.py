"""Saving a plan, editing it and applying it."""

import json
import shutil
from pathlib import Path

import builders
import checks
import mobile_nets
import numpy as np
import onnx
import pytest
from random_graphs import random_case

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")

DATA = Path(__file__).resolve().parents[1] / "data"
SETTINGS = [
    {},
    {"target": "npu", "power_of_two": True, "per_tensor_weights": True},
    {"target": "openvino", "effort": "standard"},
    {"target": "tensorrt", "activations": "fp8"},
    {"activations": "int16"},
    {"mode": "dynamic"},
    {"effort": "standard", "quantize_all": False},
]


class Saved:
    """A small residual model, quantized, with its plan in a file."""

    def __init__(self, folder, model=None, **options):
        self.model = model or builders.residual_net()
        self.feeds = builders.samples(self.model, 4)
        self.result = checks.quantize(self.model, self.feeds, no_verify=True, **options)
        self.path = folder / "plan.json"
        octile.save_plan(self.result, self.path)

    def edit(self, **sections):
        content = json.loads(self.path.read_text(encoding="utf-8"))
        for key, changes in sections.items():
            content[key] = content[key] | changes if isinstance(changes, dict) and key in content else changes
        self.path.write_text(json.dumps(content), encoding="utf-8")
        return octile.apply(self.model, self.path, no_verify=True)


def scales_of(plan):
    return sorted((site.value, site.readers, site.quantizer.scales.tolist()) for site in plan.sites)


@pytest.mark.parametrize("seed", range(28))
def test_a_plan_gives_the_same_model_again(tmp_path, seed):
    case = random_case(seed)
    result = checks.quantize(case.model, case.feeds, no_verify=True, **SETTINGS[seed % len(SETTINGS)])
    octile.save_plan(result, tmp_path / "plan.json")
    saved = octile.load_plan(tmp_path / "plan.json")
    assert saved.precisions == saved.ranges == {}
    assert octile.apply(case.model, saved, no_verify=True).to_bytes() == result.to_bytes()

    # Asking for what a layer has already goes the long way, and must arrive at the same scales.
    layers = [each for each in result.plan.decisions if each.layer and "stored in 8 bits" not in each.reason]
    saved.precisions = {each.node: each.precision for each in layers}
    assert scales_of(octile.apply(case.model, saved, no_verify=True).plan) == scales_of(result.plan)


def test_options_that_shape_the_model_travel_with_the_plan(tmp_path):
    target = tmp_path / "chip.json"
    target.write_text('{"based_on": "npu", "name": "chip", "weights": {"limit": 31}}')
    saved = Saved(
        tmp_path,
        target=target,
        exclude=[octile.Between("conv1", "conv2"), octile.Glob("*4")],
        overrides=[octile.Override("conv3", precision="int16"), octile.Override("conv0", range=(0, 2.5))],
    )
    target.unlink()
    again = octile.apply(saved.model, saved.path, no_verify=True)
    assert again.to_bytes() == saved.result.to_bytes()
    octile.save_plan(again, tmp_path / "again.json")
    assert octile.apply(saved.model, tmp_path / "again.json", no_verify=True).to_bytes() == again.to_bytes()


def test_baked_preprocessing_travels_with_the_plan(tmp_path):
    model = builders.conv_net()
    pixels = [np.random.default_rng(0).integers(0, 256, (1, 16, 16, 3), np.uint8)]
    options = {"bake_preprocessing": "nhwc", "scale": 1 / 255, "mean": [0.485, 0.456, 0.406], "bgr": True}
    result = checks.quantize(model, pixels, no_verify=True, **options)
    octile.save_plan(result, tmp_path / "plan.json")
    assert octile.apply(model, tmp_path / "plan.json").to_bytes() == result.to_bytes()
    with pytest.raises(octile.InputError, match="baked"):
        octile.apply(model, tmp_path / "plan.json", pixels, mean=[0.5])


def test_a_changed_range_sets_its_whole_quantizer_and_keeps_the_codes(tmp_path):
    saved = Saved(tmp_path, target="npu", effort="standard")
    changed = saved.edit(ranges={"conv2_out": [-1.28, 1.27]})
    read = octile.inspect(changed, target="npu")
    assert read.violations == []
    for name in ("conv2_out", "relu0_out"):
        assert read.plan.quantizer_at(name).scales[0] == pytest.approx(0.01)
    before, after = (checks.constants_of(each.to_onnx()) for each in (saved.result, changed))
    weights = [name for name, array in before.items() if array.ndim == 4]
    assert len(weights) == 5 and all(np.array_equal(before[name], after[name]) for name in weights)


@pytest.mark.parametrize(("node", "precision"), [("conv1", "float"), ("relu1", "float"), ("conv3", "weights8")])
def test_a_changed_precision_is_what_runs(tmp_path, node, precision):
    saved = Saved(tmp_path)
    changed = saved.edit(nodes={node: {"precision": precision}})
    assert octile.inspect(changed).plan.decision_of(node).precision == precision
    assert changed.to_bytes() != saved.result.to_bytes()
    checks.assert_runs_as_planned(changed)
    assert checks.worst_db(saved.model, changed.to_onnx(), saved.feeds) > 25


def test_a_float_layer_becomes_integer_once_its_ranges_are_given(tmp_path):
    saved = Saved(tmp_path, builders.conv_net(), exclude="conv0")
    with pytest.raises(octile.InputError, match=r"'image'.*Add that tensor's range"):
        saved.edit(nodes={"conv0": "int8"})
    changed = saved.edit(ranges={"image": [-4, 4]})
    assert changed.report.layers.integer == 3
    assert checks.worst_db(saved.model, changed.to_onnx(), saved.feeds) > 20


def test_a_float_layer_that_is_set_to_float_gets_its_float_weights_back(tmp_path):
    saved = Saved(tmp_path, mobile_nets.upsampler(), rewrites="none")
    (layer,) = checks.nodes_of(saved.model, "ConvTranspose")
    assert "stored in 8 bits" in saved.result.plan.decision_of(layer.name).reason
    plan = octile.load_plan(saved.path)
    plan.precisions = {layer.name: "float"}
    groups = octile.apply(saved.model, plan, no_verify=True).report.weights
    assert [(each.form, each.reason) for each in groups if layer.input[1] in each.names] == [
        ("float32", "their node is set to float in the plan")
    ]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"nodes": {"conv9": "float"}}, "'conv9', which .* lacks. The nearest"),
        ({"nodes": {"conv1": "int7"}}, "precision of 'conv1' must be"),
        ({"nodes": {"conv1": {"precison": "float"}}}, "no entry 'precison'"),
        ({"nodes": {"conv1": "dynamic"}}, "'conv1' cannot become dynamic"),
        ({"nodes": {"conv1": "weights4"}}, "'conv1' cannot become weights4"),
        ({"ranges": {"relu0_out": [3, 1]}}, "from a lower number to a higher"),
        ({"ranges": {"relu0_out": [0, "6"]}}, "two finite numbers"),
        ({"ranges": {"relu0_out": [0, 1e300]}}, "two finite numbers"),
        ({"ranges": {"conv0_out": [0, 1]}}, "'conv0_out' has no effect"),
        ({"options": {"target": "npu"}}, "'options' was changed"),
        ({"version": 3}, "version 3"),
        ({"format": "other"}, "no plan"),
        ({"range": {}}, "no entry 'range'"),
        ({"data": {"file": "gone.data"}}, "is missing"),
        ({"data": {"hash": "0"}}, "another plan's"),
    ],
)
def test_bad_edits_are_refused(tmp_path, edit, message):
    with pytest.raises(octile.InputError, match=message):
        Saved(tmp_path).edit(**edit)


def test_a_damaged_data_file_is_refused(tmp_path):
    saved = Saved(tmp_path, builders.conv_net(layers=1, channels=4))
    file = tmp_path / "plan.json.data"
    whole = file.read_bytes()
    for at in range(0, len(whole), 7):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x81]) + whole[at + 1 :]):
            file.write_bytes(damaged)
            with pytest.raises(octile.InputError):
                octile.load_plan(saved.path)


def test_the_command(command, tmp_path):
    saved = Saved(tmp_path)
    builders.save(saved.model, tmp_path / "net.onnx")
    builders.save_samples(saved.feeds, tmp_path / "samples")
    report = command.json("apply", "net.onnx", "plan.json", "--data", "samples", "-o", "out.onnx")
    assert report["verification"]["sqnr_db"] > 25
    assert (tmp_path / "out.onnx").read_bytes() == saved.result.to_bytes()
    assert "part of the plan" in command.error("apply", "net.onnx", "plan.json", "-o", "plan.json")
    assert "--task only serves" in command.error(
        "apply", "net.onnx", "plan.json", "-o", "x", "--task=embed", "--no-verify"
    )

    saved.model.graph.initializer[1].raw_data = bytes(len(saved.model.graph.initializer[1].raw_data))
    builders.save(saved.model, tmp_path / "other.onnx")
    assert "another model" in command.error("apply", "other.onnx", "plan.json", "-o", "other.int8.onnx")
    assert not (tmp_path / "other.int8.onnx").exists()
    with pytest.raises(octile.InputError, match="the plan decides"):
        octile.apply(saved.model, saved.path, target="npu")


def test_version_1_stays_readable(tmp_path):
    for file in DATA.glob("plan-v1*"):
        shutil.copy(file, tmp_path)
    result = octile.apply(tmp_path / "plan-v1.onnx", tmp_path / "plan-v1.json")
    assert [each.precision for each in result.plan.decisions if each.layer] == ["int8", "float"]
    assert result.plan.quantizer_at("relu0_out").scales[0] == pytest.approx(6 / 255)


def test_version_2_stays_readable_with_its_rewrites():
    result = octile.apply(DATA / "plan-v2.onnx", DATA / "plan-v2.json").to_onnx()
    weights = [each.shape for each in checks.constants_of(result).values() if each.ndim == 4]
    assert sorted(weights) == [(4, 8, 1, 1), (8, 3, 3, 3)]  # 6 channels were padded to 8
    model = onnx.load(DATA / "plan-v2.onnx")
    assert checks.worst_db(model, result, builders.samples(model, 2)) > 25


@pytest.mark.parametrize("target", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("mode", ["weights4", "weights8"])
def test_weight_only_plans(tmp_path, mode, target):
    saved = Saved(tmp_path, builders.mlp(layers=3), mode=mode, target=target, effort="standard")
    assert saved.edit().to_bytes() == saved.result.to_bytes()
    changed = saved.edit(nodes={"matmul1": "float"})
    layers = [each.precision for each in octile.inspect(changed).plan.decisions if each.layer]
    assert layers == [mode, "float", mode]
    before, after = (checks.worst_db(saved.model, each.to_onnx(), saved.feeds) for each in (saved.result, changed))
    assert after > before
    with pytest.raises(octile.InputError, match="only be set to float"):
        saved.edit(nodes={"matmul1": "int8"})
