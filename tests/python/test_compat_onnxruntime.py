"""`octile.compat.onnxruntime` beside the installed `onnxruntime.quantization`."""

import collections
import importlib
import inspect
import json
import subprocess
import sys

import builders
import numpy as np
import onnx
import pytest
from drop_ins import Reader
from harness import ROOT
from onnxruntime import quantization as peer
from PIL import Image

import octile
from octile.compat import onnxruntime as ours
from octile.compat.onnxruntime import CalibrationMethod, QuantFormat, QuantType
from octile.compat.onnxruntime.matmul_nbits_quantizer import GPTQWeightOnlyQuantConfig

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")
INT8, UINT8 = onnx.TensorProto.INT8, onnx.TensorProto.UINT8
ALL = {"octile": {"quantize_all": True, "effort": "quick"}}


def nhwc_net():
    b = builders.Builder()
    x = b.conv(b.node("Transpose", b.input("image", ["batch", 16, 16, 3]), perm=[0, 3, 1, 2]), 3, 8)
    ones = b.constant(np.ones(8, np.float32))
    x = b.node("Sigmoid", b.node("BatchNormalization", x, ones, b.weight(8), b.weight(8), ones))
    x = b.node("Mul", x, b.node("Constant", value=onnx.numpy_helper.from_array(np.float32(3))))
    return b.model(b.conv(b.node("Identity", x), 8, 8))


def operators(path):
    return collections.Counter(node.op_type for node in onnx.load(path).graph.node)


def parameters(path, op):
    """The scale and the zero point of each node of a kind, by the node's first input."""
    graph = onnx.load(path).graph
    known = {each.name: each for each in graph.initializer}
    nodes = [node for node in graph.node if node.op_type == op and len(node.input) == 3]
    return {node.input[0]: (known[node.input[1]], known[node.input[2]]) for node in nodes}


@pytest.fixture
def static(conv_model, tmp_path):
    """Quantizes `conv_model`, checks the result's fidelity, and gives its path."""

    def run(reader=None, **arguments):
        feeds = builders.samples(builders.conv_net(), 8)
        output = tmp_path / "out.onnx"
        ours.quantize_static(conv_model, output, reader or Reader(feeds), **{"extra_options": ALL} | arguments)
        assert builders.sqnr(conv_model, output, feeds) > 18
        return output

    return run


@pytest.mark.parametrize(
    "name",
    [
        "quantize.quantize_static",
        "quantize.quantize_dynamic",
        "quantize.quantize",
        "quantize.StaticQuantConfig",
        "quantize.DynamicQuantConfig",
        "shape_inference.quant_pre_process",
        "calibrate.create_calibrator",
        "calibrate.MinMaxCalibrater",
        "calibrate.EntropyCalibrater",
        "calibrate.PercentileCalibrater",
        "calibrate.save_tensors_data",
        "calibrate.load_tensors_data",
        "quantize.get_qdq_config",
        "onnx_quantizer.ONNXQuantizer",
        "qdq_quantizer.QDQQuantizer",
        "execution_providers.qnn.get_qnn_qdq_config",
        "qdq_loss_debug.modify_model_output_intermediate_tensors",
        "qdq_loss_debug.create_weight_matching",
        "quant_utils.write_calibration_table",
        "matmul_nbits_quantizer.MatMulNBitsQuantizer",
        "matmul_nbits_quantizer.DefaultWeightOnlyQuantConfig",
        "matmul_nbits_quantizer.RTNWeightOnlyQuantConfig",
        "matmul_nbits_quantizer.GPTQWeightOnlyQuantConfig",
    ],
)
def test_signatures_are_the_peers(name):
    module, _, call = name.rpartition(".")
    pytest.importorskip(f"{peer.__name__}.{module}")

    def defaults(package):
        signature = inspect.signature(getattr(importlib.import_module(f"{package.__name__}.{module}"), call))
        return [
            (name, getattr(each.default, "name", each.default or None)) for name, each in signature.parameters.items()
        ]

    assert defaults(ours) == defaults(peer)


@pytest.mark.parametrize("name", ["QuantType", "QuantFormat", "QuantizationMode", "CalibrationMethod"])
def test_enumerations_are_the_peers(name):
    assert {e.name: e.value for e in getattr(ours, name)} == {e.name: e.value for e in getattr(peer, name)}


@pytest.mark.parametrize(("types", "extra"), [([], {}), (["Conv", "Gemm"], {}), (None, {"symmetric": True})])
def test_minmax_ranges_equal_the_peers(tmp_path, types, extra):
    model = builders.save(nhwc_net(), tmp_path / "net.onnx")
    feeds = builders.samples(nhwc_net(), 9)
    results = []
    for package in (peer, ours):
        calibrator = package.create_calibrator(model, types, tmp_path / "augmented.onnx", extra_options=extra)
        for start in range(0, 9, 3):
            calibrator.collect_data(Reader(feeds[start : start + 3]))
        results.append(calibrator.compute_data().data)
    expected, got = results
    assert got.keys() == expected.keys()
    for name, entry in expected.items():
        np.testing.assert_allclose(got[name].range_value, entry.range_value, rtol=1e-5, err_msg=name, strict=True)


@pytest.mark.parametrize("method", [CalibrationMethod.Entropy, peer.CalibrationMethod.Percentile])
def test_every_sample_counts_however_the_calls_split_them(method, tmp_path):
    model = builders.mlp(features=16)
    feeds = builders.samples(model, 600)
    results = []
    for stride in (600, 250):
        calibrator = ours.create_calibrator(model, [], tmp_path / "augmented.onnx", method)
        for start in range(0, 600, stride):
            calibrator.collect_data(Reader(feeds[start : start + stride]))
        results.append({name: tuple(map(float, each.range_value)) for name, each in calibrator.compute_data().items()})
    assert results[0] == results[1]


def test_percentile_is_the_peers(conv_model, tmp_path):
    ends = []
    for package in (peer, ours):
        method = package.CalibrationMethod.Percentile
        calibrator = package.create_calibrator(
            conv_model, [], tmp_path / "a.onnx", method, extra_options={"percentile": 99}
        )
        calibrator.collect_data(Reader(builders.samples(builders.conv_net(), 8)))
        ends.append(np.array([each.range_value for _, each in sorted(calibrator.compute_data().items())]))
    np.testing.assert_allclose(ends[1], ends[0], rtol=0.01, atol=1e-6)


def test_a_table_from_plain_tuples_holds_magnitudes(tmp_path):
    ours.write_calibration_table({"a": (-3, 0.1), "b": (np.float32([0]), np.float32(2))}, tmp_path)
    assert (tmp_path / "calibration.cache").read_text() == "a 3.0\nb 2.0\n"
    with pytest.raises(octile.InputError, match="'a'"):
        ours.write_calibration_table({"a": 3}, tmp_path)


def test_defaults_mean_what_they_do_in_the_peer(static):
    output = static()
    assert {zero.data_type for _, zero in parameters(output, "QuantizeLinear").values()} == {INT8}
    assert all(not scale.dims for scale, _ in parameters(output, "DequantizeLinear").values())


def test_types_channels_and_range_are_honoured(static):
    output = static(activation_type=peer.QuantType.QUInt8, per_channel=True, reduce_range=True)
    assert {zero.data_type for _, zero in parameters(output, "QuantizeLinear").values()} == {UINT8}
    assert [32] in [list(scale.dims) for scale, _ in parameters(output, "DequantizeLinear").values()]
    codes = [onnx.numpy_helper.to_array(each) for each in onnx.load(output).graph.initializer if each.data_type == INT8]
    assert max(abs(each).max() for each in codes) == 64
    output = static(activation_type=QuantType.QInt16)
    assert {zero.data_type for _, zero in parameters(output, "QuantizeLinear").values()} == {onnx.TensorProto.INT16}


@pytest.mark.parametrize("form", list(QuantFormat))
def test_unsigned_weights_and_external_data(static, form):
    types = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
    output = static(quant_format=form, use_external_data_format=True, **types)
    assert INT8 not in {each.data_type for each in onnx.load(output).graph.initializer}
    assert output.with_name("out.onnx.data").stat().st_size >= 2 * 32 * 32 * 9
    assert operators(output)["QLinearConv"] == (3 if form == QuantFormat.QOperator else 0)


def test_lists_of_nodes_and_operators_combine(static):
    def integer_layers(**arguments):
        graph = onnx.load(static(extra_options={"octile": {"effort": "quick"}}, **arguments)).graph
        weights = {each.name for each in graph.initializer}
        return [node.name for node in graph.node if node.op_type == "Conv" and node.input[1] not in weights]

    assert integer_layers(op_types_to_quantize=["Conv", "LSTM"], nodes_to_exclude=["conv0"]) == ["conv1", "conv2"]
    assert integer_layers(op_types_to_quantize=["Conv"], nodes_to_quantize=["conv1", "relu0"]) == ["conv1"]


def test_extra_options_are_honoured(static):
    reader = Reader(builders.samples(builders.conv_net(), 8))
    reader.set_range(0, 0)
    overrides = {"image": [{"rmin": np.float32(-6.35), "rmax": np.float32(6.35)}]}
    extra = {
        "ActivationSymmetric": True,
        "CalibStridedMinMax": 3,
        "TensorQuantOverrides": overrides,
        "QuantizeBias": False,
    }
    output = static(reader, extra_options=ALL | extra | {"DedicatedQDQPair": False})
    quantizers = parameters(output, "QuantizeLinear")
    assert all(onnx.numpy_helper.to_array(zero) == 0 for _, zero in quantizers.values())
    assert onnx.numpy_helper.to_array(quantizers["image"][0]) == pytest.approx(0.05, rel=0.01)
    assert onnx.TensorProto.INT32 not in {each.data_type for each in onnx.load(output).graph.initializer}


def test_a_cache_takes_the_readers_place(static, tmp_path):
    first = parameters(static(calibration_cache_path=tmp_path / "cache"), "QuantizeLinear")
    assert "relu0_out" in json.loads((tmp_path / "cache").read_text())["data"]
    assert parameters(static(object(), calibration_cache_path=tmp_path / "cache"), "QuantizeLinear") == first


def test_a_missing_provider_warns(static):
    with pytest.warns(octile.OctileWarning, match="AbsentExecutionProvider"):
        static(calibration_providers=["AbsentExecutionProvider", "CPUExecutionProvider"])


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"weight_type": QuantType.QInt4}, "MatMulNBitsQuantizer"),
        ({"weight_type": QuantType.QUInt8}, "weight_type"),
        ({"activation_type": QuantType.QFLOAT8E4M3FN}, "activation_type"),
        ({"calibrate_method": CalibrationMethod.Distribution}, "calibrate_method"),
        ({"quant_format": 7}, "quant_format"),
        ({"extra_options": {"CalibMovingAverage": True}}, "CalibMovingAverage.*Percentile"),
        ({"extra_options": {"SmoothQuant": True, "SmoothQuantAlpha": 0.6}}, "SmoothQuantAlpha"),
        ({"extra_options": {"TensorQuantOverrides": {"image": [{"quant_type": QuantType.QInt16}]}}}, "mixed"),
        ({"per_channel": True, "extra_options": {"QDQOpTypePerChannelSupportToAxis": {"MatMul": 0}}}, "MatMul"),
        ({"extra_options": {"TensorQuantOverrides": {"image": [{"scale": 1}]}}}, "TensorQuantOverrides"),
        ({"extra_options": {"Unheard": 1}}, "Unheard"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(static, tmp_path, arguments, name):
    with pytest.raises(octile.InputError, match=name):
        static(**arguments)
    assert [each.name for each in tmp_path.iterdir()] == ["net.onnx"]


@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QUInt8])
def test_dynamic_after_preprocessing(tmp_path, weight_type):
    model = builders.mlp()
    ours.quant_pre_process(model, tmp_path / "pre.onnx", save_as_external_data=True, external_data_location="w.bin")
    ours.quantize(tmp_path / "pre.onnx", output := tmp_path / "out.onnx", ours.DynamicQuantConfig(weight_type))
    assert operators(output)["MatMulInteger"] == 2
    types = {each.data_type for each in onnx.load(output).graph.initializer} & {INT8, UINT8}
    assert types == {INT8 if weight_type == QuantType.QInt8 else UINT8}
    assert builders.sqnr(model, output, builders.samples(model, 4)) > 18


@pytest.mark.parametrize(("bits", "with_data"), [(4, False), (4, True), (8, False)])
def test_weights_in_blocks(tmp_path, bits, with_data):
    model = builders.mlp(layers=3)
    feeds = builders.samples(model, 16)
    config = GPTQWeightOnlyQuantConfig(Reader(feeds)) if with_data else None
    quantizer = ours.MatMulNBitsQuantizer(model, bits, 32, True, 1, ["matmul2"], algo_config=config)
    quantizer.process()
    quantizer.model.save_model_to_file(tmp_path / "out.onnx", True)
    nodes = [node for node in quantizer.model.model.graph.node if node.op_type == "MatMulNBits"]
    attributes = [{each.name: each.i for each in node.attribute} for node in nodes]
    assert [(a["bits"], a["block_size"], a["accuracy_level"]) for a in attributes] == [(bits, 32, 1)] * 2
    assert builders.sqnr(model, tmp_path / "out.onnx", feeds) > 12
    with pytest.raises(octile.InputError, match="bits"):
        ours.MatMulNBitsQuantizer(model, bits=2)


def test_weights_in_blocks_as_standard_operators(tmp_path):
    model = builders.mlp()
    quantizer = ours.MatMulNBitsQuantizer(model, block_size=32, quant_format=QuantFormat.QDQ)
    quantizer.process()
    quantizer.model.save_model_to_file(output := tmp_path / "out.onnx")
    assert (operators(output)["DequantizeLinear"], operators(output)["MatMulNBits"]) == (2, 0)
    assert builders.sqnr(model, output, builders.samples(model, 4)) > 12


def test_the_example_ends_in_a_table(tmp_path):
    builders.save(nhwc_net(), tmp_path / "net.onnx")
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (10, 16, 16, 3), np.uint8)):
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
    words = [tmp_path / "net.onnx", tmp_path, "--output", tmp_path / "table", "--stride", "4", "--batch", "3"]
    subprocess.run([sys.executable, ROOT / "examples/onnxruntime_table.py", *words], check=True)
    table = dict(map(str.split, (tmp_path / "table/calibration.cache").read_text().splitlines()))
    assert table.keys() == {"image"} | {node.output[0] for node in nhwc_net().graph.node}
    assert float(table["image"]) == pytest.approx(1, abs=0.02)
