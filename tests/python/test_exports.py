"""Models as optimisers and other frameworks export them: their layers are found, and their weights shrink."""

import builders
import checks
import exports
import numpy as np
import onnx
import pytest
from exports import Export, product

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")

# The model, and how many integer kernels ONNX Runtime must run for it.
LAYERS = {
    "FusedConv with Relu": (exports.fused_conv("Relu"), 1),
    "FusedConv with Clip": (exports.fused_conv("Clip", -0.5, 2.0), 1),
    "FusedConv with HardSigmoid": (exports.fused_conv("HardSigmoid", 0.3, 0.4), 1),
    "FusedMatMul and FusedGemm": (exports.fused_products(), 2),
    "behind an unknown operator": (exports.behind_unknown_operator(), 1),
    "Einsum into heads": (product("Einsum", ["b", 8, 64], (64, 4, 16), equation="btc,chd->bhtd"), 1),
    "Einsum out of heads": (product("Einsum", [2, 4, 8, 16], (4, 16, 64), equation="bhtd, hdc -> btc"), 1),
    "Einsum with an ellipsis": (product("Einsum", [2, 8, 64], (96, 64), True, equation="oi,...i->...o"), 1),
    "a weight on the left": (product("MatMul", [2, 64, 8], (96, 64), True), 1),
    "a weight of rank 4": (product("MatMul", [2, 3, 8, 64], (1, 1, 64, 96)), 1),
    "an LSTM": (exports.recurrent("LSTM", 4), 1),
    "trained weights": (exports.trained(quantizes_input=False), 1),
    "trained weights and inputs": (exports.trained(quantizes_input=True), 1),
    "a weight for each head": (product("MatMul", [4, 8, 64], (4, 64, 32)), 0),
    "Einsum with a batch": (product("Einsum", [4, 8, 64], (4, 64, 32), equation="hti,hio->hto"), 0),
    "a weight scaled at run time": (exports.modulated_conv(), 0),
    "a GRU": (exports.recurrent("GRU", 3), 0),
    "a depthwise ConvTranspose": (exports.grouped_transpose(64), 0),
    "a grouped ConvTranspose": (exports.grouped_transpose(8), 0),
}


def integer_kernels(result):
    return len(checks.nodes_of(checks.optimised(result), *checks.INTEGER_KERNELS, "DynamicQuantizeLSTM"))


def bytes_of_constants(model):
    return sum(each.nbytes for each in checks.constants_of(model).values())


@pytest.mark.parametrize("name", LAYERS)
def test_each_kind_of_layer_is_quantized(name):
    model, kernels = LAYERS[name]
    feeds = builders.samples(model, 8)
    result = checks.quantize(model, feeds).to_onnx()
    onnx.checker.check_model(result, full_check=True)
    assert integer_kernels(result) == kernels
    assert bytes_of_constants(result) < 0.45 * bytes_of_constants(model)
    assert checks.worst_db(model, result, feeds[:3]) > 28


@pytest.mark.parametrize("options", [{"mode": "weights8"}, {"mode": "dynamic"}, {"target": "openvino"}, {}], ids=str)
@pytest.mark.parametrize("name", LAYERS)
def test_each_kind_shrinks_in_every_mode(name, options):
    if "ConvTranspose" in name and "target" in options:
        options = options | {"mode": "weights8"}  # one scale could not cover these inputs
    model, feeds = LAYERS[name][0], builders.samples(LAYERS[name][0], 12)
    result = octile.quantize(model, None if "mode" in options else feeds, **options)
    assert bytes_of_constants(result.to_onnx()) < 0.45 * bytes_of_constants(model)
    assert checks.worst_db(model, result.to_onnx(), feeds[:3], literal=True) > 28
    assert octile.inspect(result, target=options.get("target", "onnxruntime")).violations == []


@pytest.mark.parametrize("segments", [True, False])
@pytest.mark.parametrize("mask_by_lengths", [True, False])
def test_a_fused_bert_is_taken_apart_only_for_its_weights(segments, mask_by_lengths):
    model = exports.fused_bert(segments, mask_by_lengths)
    feeds = exports.bert_samples(model, 8)
    result = checks.quantize(model, feeds).to_onnx()
    assert integer_kernels(result) == 2
    assert len(checks.nodes_of(result, "MultiHeadAttention", "SkipLayerNormalization")) == 2
    assert bytes_of_constants(result) < 0.33 * bytes_of_constants(model)
    assert checks.worst_db(model, result, feeds) > 28


def test_an_excluded_fused_operator_stays_whole_and_is_named_as_the_cause():
    model = exports.fused_bert()
    with pytest.warns(
        octile.OctileWarning, match=r"\d+% of the weights keep more than 8 bits.*attention0.*Narrow that rule"
    ):
        result = octile.quantize(model, mode="weights8", exclude="attention0", no_verify=True)
    assert len(checks.nodes_of(result.to_onnx(), "Attention")) == 1


@pytest.mark.parametrize("options", [{}, {"quantize_all": True}, {"mode": "dynamic"}, {"mode": "weights8"}], ids=str)
def test_a_merged_decoder_holds_each_weight_once(options):
    model = exports.merged_decoder()
    result = octile.quantize(
        model, exports.decoder_samples(12, cached=False), without="repair" if not options else None, **options
    )
    assert result.report.bytes < 1.25 * (1100 + 64) * 64 + 16_000
    assert octile.inspect(result, target="onnxruntime").violations == []
    for cached in (False, True):
        assert checks.worst_db(model, result.to_onnx(), exports.decoder_samples(3, cached)) > 28


@pytest.mark.parametrize(
    ("target", "said"), [("onnxruntime", "2 with ranges found at run time"), ("npu", "2 with the ranges of another")]
)
def test_a_branch_that_no_sample_takes_is_integer_too(target, said):
    model = exports.merged_decoder()
    result = checks.quantize(model, exports.decoder_samples(8, cached=False), target=target)
    assert any(said in note for note in result.report.notes)
    assert result.plan.decision_of("later_3").precision in ("int8", "dynamic")
    assert checks.worst_db(model, result.to_onnx(), exports.decoder_samples(3, cached=True), literal=True) > 25


@pytest.mark.parametrize("target", ["npu", "tensorrt", "openvino"])
def test_arithmetic_on_indices_stays_exact(target):
    net = Export()
    scores = net.dense(net.input("x", [8, 32]), 32, 2000)
    index = net.node("Cast", net.node("ArgMax", scores, axis=1), to=onnx.TensorProto.FLOAT)
    model = net.model(net.node("Add", net.node("Mul", index, net.constant(np.float32(3))), index))
    feeds = builders.samples(model, 4)
    positions = checks.outputs(checks.quantize(model, feeds, target=target).to_onnx(), feeds, literal=True)[0]
    assert np.all(positions % 4 == 0)
    assert np.mean(positions == checks.outputs(model, feeds)[0]) > 0.8


@pytest.mark.parametrize("mode", ["auto", "dynamic", "weights8", "weights4"])
def test_a_layer_that_decides_a_size_keeps_16_bits_in_every_mode(mode):
    net = Export()
    x = net.input("x", [8, 64])
    length = net.node(
        "Ceil", net.node("ReduceSum", net.node("Abs", net.dense(x, 64, 64, name="durations")), keepdims=0)
    )
    frames = net.node("Range", net.constant(np.float32(0)), length, net.constant(np.float32(1)))
    model = net.model(frames, net.dense(x, 64, 64))
    feeds = builders.samples(model, 8)
    result = octile.quantize(model, feeds, mode=mode, effort="quick")
    (wide,) = (each for each in result.report.weights if each.reason)
    assert (wide.form, wide.weights) == ("int16", 64 * 64)
    assert "decides a tensor's size" in wide.reason
    assert checks.outputs(result.to_onnx(), feeds)[0].size == checks.outputs(model, feeds)[0].size


@pytest.mark.parametrize("rounding", ["floor", "round_prefer_floor"])
def test_tensorflows_old_resize_is_converted(rounding):
    net = Export()
    x = net.conv(net.input("x", [1, 8, 7, 7]), 8, 8)
    operands = [net.constant(np.zeros(0, np.float32)), net.constant(np.float32([1, 1, 1.7, 3]))]
    x = net.node("Resize", x, *operands, coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode=rounding)
    model = net.model(x, opset=11)
    feeds = builders.samples(model, 4)
    result = checks.quantize(model, feeds).to_onnx()
    assert b"tf_half_pixel_for_nn" not in result.SerializeToString()
    assert checks.worst_db(model, result, feeds) > 28


def test_an_input_with_a_default_is_named_when_it_is_frozen():
    model = builders.mlp()
    model.graph.input.append(onnx.helper.make_tensor_value_info("weight1", onnx.TensorProto.FLOAT, [128]))
    notes = octile.quantize(model, mode="weights8").report.notes
    assert any("default value" in note and "'weight1'" in note for note in notes)
