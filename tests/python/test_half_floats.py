"""float16 and bfloat16 models keep their type where they stay float."""

import builders
import checks
import exports
import numpy as np
import onnx
import pytest
from exports import Export, in_type
from onnx import TensorProto

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")


def transformer_block(opset=17):
    net = Export()
    x = net.input("x", [1, 16, 128])
    y = net.node("Tanh", net.dense(net.node("Softmax", net.dense(x, 128, 128)), 128, 128))
    return net.model(net.node("Add", net.node("Add", x, y), net.weight(16, 128)), opset=opset)


def output_types(model):
    """By node, as ONNX's strict inference finds them."""
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    types = {each.name: each.type.tensor_type.elem_type for each in [*graph.value_info, *graph.output]}
    return {node.name: types.get(node.output[0]) for node in graph.node}


@pytest.mark.parametrize("target", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("mode", ["static", "weights8", "weights4"])
def test_a_float16_model_computes_in_float16_where_it_did(mode, target):
    model = in_type(transformer_block(), TensorProto.FLOAT16, float32_nodes=["softmax0"])
    feeds = builders.samples(model, 8)
    result = checks.quantize(model, feeds, mode=mode, target=target)
    checks.assert_valid(model, result.to_onnx())
    types = output_types(result.to_onnx())
    assert (types["softmax0"], types["add3"]) == (TensorProto.FLOAT, TensorProto.FLOAT16)
    assert result.report.bytes < 0.7 * result.report.float_bytes
    assert "float32" not in [each.form for each in result.report.weights]
    wide = checks.quantize(model, feeds, mode=mode, target=target, float_type="float32")
    assert result.report.sqnr_db > min(wide.report.sqnr_db - 1, 55)
    assert output_types(wide.to_onnx())["add3"] == TensorProto.FLOAT


def test_4_bit_layers_add_no_casts():
    result = checks.quantize(in_type(transformer_block(), TensorProto.FLOAT16), mode="weights4").to_onnx()
    assert [len(checks.nodes_of(result, op)) for op in ("MatMulNBits", "Cast")] == [2, 0]


@pytest.mark.parametrize("mode", ["static", "dynamic"])
def test_integer_kernels_still_fuse(mode):
    model = in_type(transformer_block(), TensorProto.FLOAT16)
    running = checks.optimised(checks.quantize(model, builders.samples(model, 4), mode=mode).to_onnx())
    assert len(checks.nodes_of(running, *checks.INTEGER_KERNELS)) == 2


def test_branches_are_narrowed_too():
    model = exports.merged_decoder()
    feeds = exports.decoder_samples(4, cached=False)
    result = checks.quantize(model, feeds, mode="weights4", float_type="float16").to_onnx()
    onnx.checker.check_model(result, full_check=True)
    assert checks.worst_db(model, result, feeds) > 15


@pytest.mark.parametrize("has_data", [True, False])
def test_float_type_spares_what_would_overflow(has_data, tmp_path):
    net = Export()
    x = net.node(
        "Mul", net.node("Tanh", net.dense(net.input("x", [8, 64]), 64, 64)), net.constant(np.float32(1000)), name="grow"
    )
    power = net.node("ReduceMean", net.node("Pow", x, net.constant(np.float32(2))), axes=[-1])
    model = net.model(net.dense(net.node("Div", x, net.node("Sqrt", power)), 64, 64))
    feeds = builders.samples(model, 8)
    result = checks.quantize(model, feeds if has_data else None, mode="weights8", float_type="float16")
    checks.assert_valid(model, result.to_onnx())
    types = output_types(result.to_onnx())
    assert [types[name] for name in ("tanh0", "div0")] == [TensorProto.FLOAT16] * 2
    assert [types[name] for name in ("pow0", "reducemean0", "sqrt0")] == [TensorProto.FLOAT] * 3
    assert checks.worst_db(model, result.to_onnx(), feeds) > 35
    octile.save_plan(result, tmp_path / "plan.json")
    assert octile.apply(model, tmp_path / "plan.json").to_bytes() == result.to_bytes()


def test_a_bfloat16_model_keeps_its_type_in_the_file(command, tmp_path):
    net = Export()
    x = net.node("Cast", net.input("x", [1, 32, 8, 8]), to=TensorProto.BFLOAT16)
    kind = onnx.helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
    for _ in range(2):
        x = net.node("Conv", x, net.constant(net.random.normal(0, 0.06, (32, 32, 3, 3)).astype(kind)), pads=[1] * 4)
    model = net.model(net.node("Cast", x, to=TensorProto.FLOAT), opset=22)
    builders.save(model, tmp_path / "net.onnx")
    builders.save_samples(builders.samples(model, 8), tmp_path / "data")
    report = command.json(
        "quantize", "net.onnx", "--data", "data", "--exclude", "conv1", "--quantize-all", "-o", "q.onnx"
    )
    assert [each["form"] for each in report["weights"]] == ["bfloat16", "8 bits", "small"]
    assert report["sqnr_db"] > 30
    for subcommand in ("compare", "evaluate"):
        assert command.json(subcommand, "net.onnx", "q.onnx", "--data", "data")["sqnr_db"] > 30


@pytest.mark.parametrize("mode", ["static", "weights4"])
def test_compare_measures_the_layers_of_a_float16_result(command, tmp_path, mode):
    model = in_type(transformer_block(), TensorProto.FLOAT16)
    builders.save(model, tmp_path / "net.onnx")
    builders.save_samples(builders.samples(model, 4), tmp_path / "data")
    command(
        "quantize", "net.onnx", "--data", "data", "--mode", mode, "--quantize-all", "-o", "q.onnx", "--html", "q.html"
    )
    layers = command.json("compare", "net.onnx", "q.onnx", "--data", "data")["layers"]
    assert {"matmul0", "matmul1"} <= {each["node"] for each in layers if each["accumulated_db"] > 15}


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (TensorProto.FLOAT, {"float_type": "float32"}, "computes in that already"),
        (TensorProto.FLOAT16, {"float_type": "float16"}, "keeps that type by default"),
        (TensorProto.FLOAT, {"float_type": "float16", "target": "npu"}, "computes in integers"),
    ],
)
def test_a_float_type_without_effect_is_refused(kind, options, message):
    model = in_type(transformer_block(), kind)
    with pytest.raises(octile.InputError, match=message):
        checks.quantize(model, builders.samples(model, 2), **options)
