"""The rewrites for speed: each is exact, does what it says, and leaves the user's names usable."""

import json
from collections import Counter

import builders
import checks
import mobile_nets as nets
import onnx
import openvino
import pytest
from harness import ROOT

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")

LAYERS = ("Conv", "ConvTranspose", "MatMul")
ALL = [
    "activations",
    "scales",
    "hardswish",
    "pools",
    "gates",
    "shuffles",
    "splits",
    "focus",
    "stems",
    "upsampling",
    "heads",
    "pointwise",
    "padding",
]

# The model and its rewrites, then how many nodes of some operators are left.
CASES = {
    "spelled hard-swish": (nets.scaled_hard_swish(), "activations", {"Clip": 0, "Div": 0, "HardSigmoid": 1}),
    "GELU": (nets.gelu(as_pytorch=False), "activations", {"Div": 1, "Mul": 2}),
    "scale and shift": (nets.scaled_hard_swish(), "activations scales", {"Mul": 1, "Add": 0}),
    "shift before padding": (nets.scaled_hard_swish(kernel=3), "activations scales", {"Mul": 1, "Add": 1}),
    "scale by channel": (nets.normalised_after_relu(), "scales", {"Mul": 0}),
    "hard-swish node": (nets.hard_swish_from_gate(opset=14), "hardswish", {"HardSwish": 1, "Mul": 0}),
    "hard-swish before its opset": (nets.hard_swish_from_gate(opset=13), "hardswish", {"Clip": 1, "HardSigmoid": 0}),
    "mean": (nets.squeeze_and_excite(), "pools", {"ReduceMean": 0, "GlobalAveragePool": 1}),
    "gates": (nets.squeeze_and_excite(batch="n"), "pools gates", {"HardSwish": 0, "Mul": 2}),
    "gate with a shortcut": (nets.squeeze_and_excite(shortcut=True), "pools gates", {"Mul": 2}),
    "shuffles": (nets.shufflenet(), "shuffles", {"Transpose": 0, "Reshape": 0}),
    "padded shuffles": (nets.shufflenet(), "shuffles padding", {"Transpose": 0}),
    "split": (nets.cross_stage(), "splits", {"Split": 0, "Conv": 5}),
    "focus": (nets.focus(), "focus", {"Slice": 0, "Concat": 0}),
    "focus in another order": (nets.focus(((1, 1), (0, 1), (0, 0), (1, 0))), "focus", {"Slice": 0}),
    "focus as a stem": (nets.focus(), "focus stems", {"Slice": 0, "SpaceToDepth": 1}),
    "6x6 stem": (nets.stem(), "stems", {"SpaceToDepth": 1}),
    "7x7 stem": (nets.stem(7, (3, 3, 3, 3)), "stems", {"SpaceToDepth": 1}),
    "5x5 stem, padded unevenly": (nets.stem(5, (1, 2, 2, 1)), "stems", {"SpaceToDepth": 1}),
    "upsampling": (nets.upsampler(), "upsampling", {"ConvTranspose": 0, "DepthToSpace": 1}),
    "upsampling by 3": (nets.upsampler(3, 3), "upsampling", {"ConvTranspose": 0}),
    "head with anchors": (nets.head(batch=2), "heads", {"MatMul": 1, "Conv": 1}),
    "head without anchors": (nets.head(1, batch="n"), "heads", {"MatMul": 1, "Transpose": 1}),
    "products": (nets.feed_forward(), "pointwise", {"MatMul": 0, "Conv": 2, "Transpose": 2}),
    "depthwise": (nets.separable(58), "padding", {"Slice": 0}),
    "padded output": (nets.dense_pair(32, outputs=255), "padding", {"Slice": 1}),
    "through Concat": (nets.joined_branches(), "padding", {"Slice": 0}),
}


def made(model):
    records = [each.value for each in model.metadata_props if each.key == "octile.rewrites"]
    return json.loads(records[0])["made"] if records else []


def in_float(model, rewrites, **options):
    """The rewritten model, with no layer quantized."""
    layers = [
        octile.Override(octile.OpType(node.op_type), precision="float") for node in checks.nodes_of(model, *LAYERS)
    ]
    feeds = builders.samples(model, 2)
    return checks.quantize(model, feeds, rewrites=rewrites, overrides=layers, no_verify=True, **options).to_onnx()


def widths(model):
    constants = checks.constants_of(model)
    return [constants[node.input[1]].shape[0] for node in checks.nodes_of(model, "Conv")]


@pytest.mark.parametrize("name", CASES)
def test_a_rewrite_is_exact_in_float(name):
    model, rewrites, counts = CASES[name]
    rewritten = in_float(model, rewrites.split())
    assert made(rewritten) == rewrites.split()
    found = Counter(node.op_type for node in checks.nodes_of(rewritten))
    assert {op: found[op] for op in counts} == counts
    assert found["DequantizeLinear"] == 0
    checks.assert_valid(model, rewritten)
    assert checks.worst_db(model, rewritten, builders.samples(model, 2, seed=1)) > 110


def test_a_pool_becomes_two_convolutions_that_give_the_same_means():
    builder = builders.Builder()
    model = builder.model(builder.node("GlobalAveragePool", builder.conv(builder.input("x", [2, 8, 6, 10]), 8, 8)))
    feeds = builders.samples(model, 8)

    rewritten = checks.quantize(model, feeds, target="rknn", no_verify=True).to_onnx()

    constants, writers = checks.constants_of(rewritten), {node.output[0]: node for node in rewritten.graph.node}
    kernels = [constants[writers[node.input[1]].input[0]].shape for node in checks.nodes_of(rewritten, "Conv")]
    assert kernels[1:] == [(8, 1, 1, 10), (8, 1, 6, 1)] and not checks.nodes_of(rewritten, "GlobalAveragePool")
    assert checks.worst_db(model, rewritten, feeds, literal=True) > 28


@pytest.mark.parametrize("target", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("name", CASES)
def test_a_rewritten_model_quantizes_as_well_as_it_did(name, target):
    """The statistics are those of the model as it came, so this fails where they are carried over wrongly."""
    model, rewrites, _ = CASES[name]
    feeds = builders.samples(model, 8)
    plain, result = (
        checks.quantize(model, feeds, rewrites=each, target=target) for each in (["none"], rewrites.split())
    )
    assert checks.worst_db(model, result.to_onnx(), feeds) > checks.worst_db(model, plain.to_onnx(), feeds) - 4
    assert result.report.verification.sqnr_db > plain.report.verification.sqnr_db - 4
    assert octile.inspect(result).violations == []


@pytest.mark.parametrize("name", CASES)
def test_all_rewrites_together_are_exact_and_can_be_refined(name):
    model, feeds = CASES[name][0], builders.samples(CASES[name][0], 24)
    assert checks.worst_db(model, in_float(model, ALL), feeds[:2]) > 110
    refined = checks.quantize(model, feeds, rewrites=ALL, effort="standard")
    assert checks.worst_db(model, refined.to_onnx(), feeds[:4]) > 24


@pytest.mark.parametrize(
    ("model", "rewrite"),
    [
        (nets.scaled_hard_swish(top=5.99), "activations"),
        (nets.gelu(as_pytorch=True), "activations"),
        (nets.gelu(as_pytorch=True), "scales"),
        (nets.cross_stage(half=15), "splits"),
        (nets.focus(((0, 0), (0, 0), (0, 1), (1, 1))), "focus"),
        (nets.stem(4, (1, 1, 1, 1)), "stems"),
        (nets.stem(side=15), "stems"),
        (nets.upsampler(kernel=4), "upsampling"),
        (builders.mlp(), "pointwise"),
    ],
)
def test_a_near_miss_is_left_alone_with_a_warning(model, rewrite):
    with pytest.warns(octile.OctileWarning, match=f"found nothing to change for {rewrite}"):
        assert made(in_float(model, [rewrite])) == []


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (nets.separable(58), [64, 64, 32]),
        (nets.separable(9), [16, 16, 32]),
        (nets.separable(7), [7, 7, 32]),
        (nets.separable(56), [64, 64, 32]),
        (nets.separable(40), [40, 40, 32]),
        (nets.dense_pair(6), [8, 32]),
        (nets.dense_pair(5), [5, 32]),
        (nets.dense_pair(32, outputs=25), [32, 32]),
        (nets.dense_pair(32, outputs=23), [32, 23]),
    ],
)
def test_channels_are_padded_only_where_that_pays(model, expected):
    assert widths(in_float(model, ["padding"])) == expected


def test_onnx_runtime_computes_the_gates_in_integer():
    model = nets.squeeze_and_excite()
    running = checks.optimised(checks.quantize(model, builders.samples(model, 4)).to_onnx())
    found = Counter(node.op_type for node in checks.nodes_of(running))
    assert (found["QLinearConv"], found["QLinearMul"], found["QLinearGlobalAveragePool"]) == (4, 2, 1)
    assert (found["QuantizeLinear"], found["DequantizeLinear"]) == (1, 1)


@pytest.mark.parametrize(("spread", "in_float"), [(1, False), (10, False), (50, True)])
def test_gates_go_back_to_float_only_for_a_large_gain(spread, in_float):
    model = nets.uneven_channels(spread)
    result = octile.quantize(model, builders.samples(model, 16))
    assert ("computing 4 gates in float" in str(result.report)) == in_float


@pytest.mark.parametrize("as_pytorch", [True, False])
def test_onnx_runtime_fuses_a_gelu_after_an_integer_layer(as_pytorch):
    model = nets.gelu(as_pytorch)
    running = checks.optimised(checks.quantize(model, builders.samples(model, 4)).to_onnx())
    assert [len(checks.nodes_of(running, op)) for op in ("QLinearConv", "Gelu", "Erf")] == [2, 1, 0]


def test_openvino_does_not_round_again_after_moving_values(tmp_path):
    net = nets.Net()
    parts = [net.relu_layer(net.image, 3, 16, kernel) for kernel in (1, 3)]
    pooled = net.node("MaxPool", net.node("Concat", *parts, axis=1), kernel_shape=[2, 2], strides=[2, 2])
    model = net.model(net.layer(pooled, 32, 32))
    result = checks.quantize(model, builders.samples(model, 4), target="openvino")
    assert len(checks.nodes_of(result.to_onnx(), "QuantizeLinear")) == 3
    result.save(tmp_path / "q.onnx")
    compiled = openvino.compile_model(tmp_path / "q.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    running = [op.get_rt_info() for op in compiled.get_runtime_model().get_ops()]
    types = [each["runtimePrecision"].astype(str) for each in running if each["layerType"].astype(str) == "Convolution"]
    assert types == ["u8"] * 3


def test_an_excluded_node_is_not_rewritten():
    model = nets.cross_stage()
    result = checks.quantize(model, builders.samples(model, 4), exclude="both")
    assert "splits" not in made(result.to_onnx())
    assert result.plan.decision_of("both").precision == "float"


def test_an_override_follows_its_layer_into_every_part():
    model = nets.cross_stage()
    result = checks.quantize(model, builders.samples(model, 4), overrides=[octile.Override("both", precision="float")])
    layers = {each.node: each.precision for each in result.plan.decisions if each.node.startswith("both")}
    assert layers == {"both_part0": "float", "both_part1": "float"}


@pytest.mark.parametrize(("model", "name"), [(nets.cross_stage(), "both"), (nets.scaled_hard_swish(), "clip0")])
def test_inspect_and_compare_know_the_original_names(command, tmp_path, model, name):
    builders.save(model, tmp_path / "net.onnx")
    builders.save_samples(builders.samples(model, 4), tmp_path / "data")
    command("quantize", "net.onnx", "--data", "data", "--quantize-all", "-o", "q.onnx")
    assert name not in [node.name for node in onnx.load(tmp_path / "q.onnx").graph.node]
    assert "int8" in command("inspect", "q.onnx", "--at", name).stdout
    layers = command.json("compare", "net.onnx", "q.onnx", "--data", "data")["layers"]
    assert len(layers) >= len(checks.nodes_of(model, "Conv"))
    assert all(each["accumulated_db"] > 20 for each in layers)


@pytest.mark.parametrize("target", ["onnxruntime", "openvino"])
def test_a_saved_plan_makes_its_rewrites_again(tmp_path, target):
    model = nets.shufflenet()
    result = checks.quantize(model, builders.samples(model, 16), target=target, rewrites=ALL, effort="standard")
    octile.save_plan(result, tmp_path / "plan.json")
    assert octile.apply(model, tmp_path / "plan.json").to_bytes() == result.to_bytes()


def test_one_statistics_file_serves_every_choice_of_rewrites(command, tmp_path):
    builders.save(nets.shufflenet(), tmp_path / "net.onnx")
    feeds = builders.samples(nets.shufflenet(), 8)
    builders.save_samples(feeds, tmp_path / "data")
    command("calibrate", "net.onnx", "--data", "data", "-o", "net.stats")
    for rewrites in ("none", "shuffles,padding"):
        command(
            "quantize", "net.onnx", "--stats", "net.stats", "--quantize-all", "--rewrites", rewrites, "-o", "q.onnx"
        )
        assert builders.sqnr(tmp_path / "net.onnx", tmp_path / "q.onnx", feeds) > 24


@pytest.mark.parametrize(("version", "rewrites"), [(1, []), (2, ["shuffles"]), (3, ["shuffles"])])
def test_target_files_of_each_version_are_read(version, rewrites):
    model, target = nets.shufflenet(), ROOT / f"tests/data/target-v{version}.json"
    result = checks.quantize(model, builders.samples(model, 2), target=target).to_onnx()
    assert made(result) == rewrites
    assert max(each.max() for each in checks.constants_of(result).values() if each.shape[2:] == (1, 1)) == 100


def test_a_target_file_with_an_unknown_rewrite_is_refused(tmp_path):
    model, target = nets.shufflenet(), tmp_path / "target.json"
    target.write_text(json.dumps({"name": "mine", "rewrites": ["shufles"]}))
    with pytest.raises(octile.InputError, match=r"no rewrite 'shufles'.*shuffles"):
        checks.quantize(model, builders.samples(model, 2), target=target)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rewrites pad", "no rewrite 'pad'"),
        ("--rewrites padding --mode weights8", "no effect with --mode weights8"),
        ("--tune-seconds 5", "no effect without --tune"),
        ("--tune --target npu", "npu"),
    ],
)
def test_options_that_cannot_work_are_refused(command, conv_model, conv_data, flags, message):
    assert message in command.error("quantize", conv_model, "--data", conv_data, *flags.split())


def test_weight_only_modes_keep_the_graphs_form():
    result = octile.quantize(nets.feed_forward(), mode="weights8", target="openvino", no_verify=True).to_onnx()
    assert made(result) == []
    assert checks.nodes_of(result, "Conv") == []
