"""Reading quantizers back from models, ours and other tools'."""

import builders
import checks
import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from random_graphs import random_case

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")


def places_of(quantizer, among):
    sites = [site for site in quantizer.sites if among is None or (site.value, *site.readers) in among]
    # A clip that stays has the same quantizer before it too, which is no site of the plan.
    return sorted((site.value, site.feeds_output) for site in sites if not site.value.endswith("_unclipped"))


def codes_of(quantizer):
    """The type and the zero points. TensorRT's weights for a Cast are stored 128 higher, which is the same grid."""
    if quantizer.kind == "weight" and quantizer.type == "uint8" and (quantizer.zero_points == 128).all():
        return "int8", [0] * len(quantizer.zero_points)
    return quantizer.type, quantizer.zero_points.tolist()


def groups_of(plan, among=None):
    """Each quantizer with the places that it serves, in no order."""
    return sorted(
        (
            each.kind,
            codes_of(each),
            each.granularity if len(each.scales) > 1 else "tensor",
            each.scales.tolist(),
            places_of(each, among) if each.kind == "activation" else [],
            [] if each.kind == "activation" else sorted(reader for site in each.sites for reader in site.readers),
        )
        for each in plan.quantizers
    )


def activations_of(inspection):
    return [each for each in inspection.plan.quantizers if each.kind == "activation"]


def residual_result(**options):
    model = builders.residual_net()
    return checks.quantize(model, builders.samples(model, 2), no_verify=True, **options)


SETTINGS = [
    {},
    {"target": "npu"},
    {"target": "openvino"},
    {"target": "tensorrt"},
    {"target": "tensorrt", "activations": "fp8"},
    {"target": "npu", "activations": "int16", "power_of_two": True},
    {"mode": "dynamic"},
    {"quantize_all": False},
]


@pytest.mark.parametrize("seed", range(64))
def test_a_model_gives_back_its_plan_and_keeps_its_targets_rules(seed):
    case, options = random_case(seed), SETTINGS[seed % len(SETTINGS)]
    result = checks.quantize(case.model, case.feeds, no_verify=True, **options)
    found = octile.inspect(result, target=options.get("target", "onnxruntime"))

    # OpenVINO carries a quantizer through what only moves values, so those sites have no nodes.
    written = (
        {(site.value, *site.readers) for site in found.plan.sites} if options.get("target") == "openvino" else None
    )
    assert groups_of(found.plan) == groups_of(result.plan, written)
    assert all(each.shared_by for each in found.plan.quantizers if len(each.sites) > 1)
    for decision in result.plan.decisions:
        if decision.cause != "not_float":
            read = found.plan.decision_of(decision.node)
            assert (read.precision, read.reason, read.layer) == (decision.precision, decision.reason, decision.layer)
    quantize_nodes = checks.nodes_of(result.to_onnx(), "QuantizeLinear", "DynamicQuantizeLinear")
    listed = [each for each in found.to_dict()["quantizers"] if each["kind"] == "activation"]
    assert sorted(site["node"] for each in listed for site in each["sites"]) == sorted(n.name for n in quantize_nodes)
    assert found.violations == []
    assert [each for each in found.unfused if each.rule != "float"] == []


def test_counts_explain_themselves(command, tmp_path):
    residual_result(target="npu").save(tmp_path / "q.onnx")
    counts = "11 activation sites, 7 quantizers: 2 shared by 3 sites, because of 2 Add nodes, 2 Relu nodes"
    assert counts in command("inspect", "q.onnx").stdout
    shared = [each for each in command.json("inspect", "q.onnx")["quantizers"] if len(each["sites"]) > 1]
    assert [(each["shared_by"], sorted(site["value"] for site in each["sites"])) for each in shared] == [
        (["relu0", "add0"], ["conv2_out", "relu0_out", "relu0_out_unclipped"]),
        (["relu2", "add1"], ["conv4_out", "relu2_out", "relu2_out_unclipped"]),
    ]


def test_a_place_names_its_quantizer_and_a_quantizer_its_places(command, tmp_path):
    residual_result(target="npu").save(tmp_path / "q.onnx")
    (at_tensor,) = command.json("inspect", "q.onnx", "--at", "conv2_out")["quantizers"]
    assert {site["value"] for site in at_tensor["sites"]} == {"conv2_out", "relu0_out", "relu0_out_unclipped"}
    assert command.json("inspect", "q.onnx", "--quantizer", f"Q{at_tensor['id']}")["quantizers"] == [at_tensor]
    for other in ("conv2_out_Q", "conv2_out_dq", "relu0_out"):
        assert command.json("inspect", "q.onnx", "--at", other)["quantizers"] == [at_tensor]

    at_node = octile.inspect(tmp_path / "q.onnx", at="conv1")
    assert [(each.node, each.precision) for each in at_node.decisions] == [("conv1", "int8")]
    assert sorted(each.kind for each in at_node.quantizers) == ["activation", "activation", "bias", "weight"]


def test_bad_questions_are_refused(command, tmp_path):
    residual_result().save(tmp_path / "q.onnx")
    assert "'conv2_out'" in command.error("inspect", "q.onnx", "--at", "conv2_ou")
    assert "numbered from 0" in command.error("inspect", "q.onnx", "--quantizer", "999")
    assert "expected a number" in command.error("inspect", "q.onnx", "--quantizer", "x")
    assert "keep one" in command.error("inspect", "q.onnx", "--quantizer", "1", "--at", "conv0")
    assert "tensorrt" in command.error("inspect", "q.onnx", "--target", "trt")


def test_a_float_model_has_no_quantizers(command, conv_model):
    assert "Nothing in it is quantized" in command("inspect", conv_model).stdout
    assert {node["precision"] for node in command.json("inspect", conv_model)["nodes"]} == {"float"}


def test_reasons_travel_with_the_model():
    decision = octile.inspect(residual_result(exclude="conv1")).plan.decision_of("conv1")
    assert (decision.precision, decision.cause) == ("float", "excluded")


class Feeds(quantization.CalibrationDataReader):
    def __init__(self, model):
        self.feeds = iter(builders.samples(model, 2))

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize(
    ("form", "extra"),
    [("QDQ", {}), ("QDQ", {"AddQDQPairToWeight": True}), ("QOperator", {})],
)
def test_onnx_runtimes_static_forms(tmp_path, form, extra):
    model = builders.residual_net()
    quantization.quantize_static(
        builders.save(model, tmp_path / "f.onnx"),
        tmp_path / "q.onnx",
        Feeds(model),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        extra_options=extra,
    )
    plan = octile.inspect(tmp_path / "q.onnx").plan
    assert [each.precision for each in plan.decisions if each.layer] == ["int8"] * 5
    assert [len(each.scales) for each in plan.quantizers if each.kind == "weight"] == [32] * 5
    assert sum(each.kind == "bias" for each in plan.quantizers) == 5
    constants = checks.constants_of(onnx.load(tmp_path / "q.onnx"))
    for name in ("image", "conv2_out"):
        assert plan.quantizer_at(name).scales[0] == constants[f"{name}_scale"]


def test_onnx_runtimes_dynamic_form(tmp_path):
    quantization.quantize_dynamic(builders.save(builders.mlp(), tmp_path / "f.onnx"), tmp_path / "q.onnx")
    found = octile.inspect(tmp_path / "q.onnx")
    assert [each.precision for each in found.plan.decisions if each.layer] == ["dynamic"] * 2
    assert [each.dynamic for each in activations_of(found)] == [True] * 2
    constants = checks.constants_of(onnx.load(tmp_path / "q.onnx"))
    assert found.plan.quantizer_at("weight0").scales[0] == constants["weight0_scale"]
    assert {each.op for each in found.plan.decisions} == {"MatMulInteger", "Add", "Relu"}


def test_packed_blocks():
    b = builders.Builder()
    scales = np.arange(1, 7, dtype=np.float32)
    packed_points = np.array([0x21, 0x03, 0x54, 0x06], np.uint8)  # two rows of three, each padded to a byte
    codes = b.constant(np.zeros((2, 3, 8), np.uint8))
    inputs = b.input("x", [1, 48]), codes, b.constant(scales), b.constant(packed_points)
    y = b.node("MatMulNBits", *inputs, domain="com.microsoft", K=48, N=2, bits=4, block_size=16)
    output = onnx.helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, [1, 2])
    model = onnx.helper.make_model(
        onnx.helper.make_graph(b.nodes, "packed", b.inputs, [output], b.weights),
        opset_imports=[onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("com.microsoft", 1)],
        ir_version=8,
    )
    plan = octile.inspect(model).plan
    (quantizer,) = plan.quantizers
    assert (quantizer.type, quantizer.granularity, quantizer.block_size) == ("uint4", "block", 16)
    assert quantizer.zero_points.tolist() == [1, 4, 2, 5, 3, 6]
    assert plan.decisions[0].precision == "weights4"


def test_equal_scales_are_shared_only_where_a_node_ties_them():
    b = builders.Builder()

    def pair(x):
        parameters = b.constant(np.float32(0.1)), b.constant(np.uint8(0))
        return b.node("DequantizeLinear", b.node("QuantizeLinear", x, *parameters), *parameters)

    total = b.node("Add", pair(b.input("a", [1, 4])), pair(b.input("b", [1, 4])))
    found = octile.inspect(b.model(pair(b.dense(pair(total), 4, 4))))
    groups = [([site.value for site in each.sites], each.shared_by) for each in activations_of(found)]
    assert groups[:2] == [(["a", "b"], ["add0"]), (["add0_out"], [])]
    assert len(groups) == 3


@pytest.mark.parametrize("target", ["onnxruntime", "openvino", "tensorrt"])
@pytest.mark.parametrize("mode", ["weights4", "weights8"])
def test_weight_only_models_give_back_their_plans(target, mode):
    b = builders.Builder()
    x = b.node("Gather", b.weight(1024, 128), b.input("tokens", [1, 4], np.int64))
    result = checks.quantize(b.model(b.dense(b.dense(x, 128, 256), 256, 64)), target=target, mode=mode, no_verify=True)
    found = octile.inspect(result, target=target)

    def forms_of(quantizers):
        return {
            each.sites[0].value: (each.sites[0].readers, each.block_size, each.scales.tolist()) for each in quantizers
        }

    assert len(found.quantizers) == 3
    assert forms_of(found.quantizers) == forms_of(result.plan.quantizers)
    assert [each.op for each in found.decisions if not each.layer] == ["Add", "Add"]
    assert found.violations == found.unfused == []


def test_integer_operators_have_the_quantizers_of_the_pairs():
    pairs, operators = (
        octile.inspect(residual_result(format=each), target="onnxruntime") for each in ("qdq", "qoperator")
    )
    assert [each.scales.tolist() for each in activations_of(operators)] == [
        each.scales.tolist() for each in activations_of(pairs)
    ]
    assert [each.sites[0].value for each in activations_of(operators)] == [
        each.sites[0].value for each in activations_of(pairs)
    ]
    assert operators.violations == operators.unfused == []
