"""The forms that phones, NPUs, GPUs and browsers get. test_vendor_compilers.py gives them to the real compilers."""

import builders
import checks
import encoders
import numpy as np
import onnx
import pytest
from builders import Builder

import octile


def unchecked(model, feeds, **options):
    return checks.quantize(model, feeds, no_verify=True, **options)


def input_types(model, node):
    """The types of the codes behind each of the node's inputs; None for a float one."""
    constants, producers = checks.constants_of(model), checks.producers_of(model)
    makers = [producers.get(name) for name in node.input]
    return [
        constants[each.input[2]].dtype.name if each and each.op_type == "DequantizeLinear" else None for each in makers
    ]


def node_named(model, name):
    return next(node for node in model.graph.node if node.name == name)


def shape_of(value):
    return [each.dim_value for each in value.type.tensor_type.shape.dim]


@pytest.mark.parametrize("target", ["qnn", "npu"])
def test_a_node_reads_and_writes_one_width(target):
    model = builders.conv_net()

    result = unchecked(model, builders.samples(model, 4), target=target, overrides="conv1,precision=int16").to_onnx()

    constants = checks.constants_of(result)
    written = {node.input[0]: constants[node.input[2]].dtype for node in checks.nodes_of(result, "QuantizeLinear")}
    widths = [
        (np.dtype(input_types(result, conv)[0]), written[conv.output[0]]) for conv in checks.nodes_of(result, "Conv")
    ]
    assert [(read.itemsize, wrote.itemsize) for read, wrote in widths] == [(1, 1), (2, 2), (1, 1)]


@pytest.mark.parametrize(
    ("op", "scale", "zero_point"), [("Sigmoid", 2**-16, 0), ("Softmax", 2**-16, 0), ("Tanh", 2**-15, 32768)]
)
def test_the_htp_gets_its_fixed_output_ranges(op, scale, zero_point):
    builder = Builder()
    x = builder.conv(builder.input("x", [1, 8, 4, 4]), 8, 8)
    gate = builder.node(op, x)
    model = builder.model(builder.conv(builder.node("Concat", gate, x, axis=1), 16, 8))
    feeds = builders.samples(model, 4)

    result = unchecked(model, feeds, target="qnn", activations="int16")

    quantizer = result.plan.quantizer_at(gate)
    assert (quantizer.scales[0], quantizer.zero_points[0]) == (scale, zero_point)
    assert checks.worst_db(model, result.to_onnx(), feeds) > 35


@pytest.mark.parametrize("spelled_out", [False, True])
def test_a_transformer_takes_the_forms_that_the_htp_has_kernels_for(spelled_out):
    model, feeds = encoders.encoder(12, spelled_out=spelled_out), encoders.sentences([12] * 8)

    result = unchecked(model, feeds, target="qnn", activations="int16", rewrites="none").to_onnx()

    assert not checks.nodes_of(result, "Erf", "Pow", "Sqrt", "Where")
    assert [input_types(result, node)[0] for node in checks.nodes_of(result, "Gather")] == ["int8"] * 2
    assert [input_types(result, node) for node in checks.nodes_of(result, "LayerNormalization")] == [["uint16"] * 3] * 3
    assert [input_types(result, node_named(result, name)) for name in ("scores", "mix")] == [["uint16", "uint8"]] * 2
    assert min(each.min() for each in checks.constants_of(result).values() if each.dtype == np.float32) == -1e4
    readers = {node.input[0]: node.op_type for node in result.graph.node}
    assert {
        readers[node.output[0]] for node in checks.nodes_of(result, "MatMul") if node.name.startswith("matmul")
    } == {"Add"}
    assert checks.worst_db(model, result, feeds, literal=True) > 28


@pytest.mark.parametrize("target", ["qnn", "rknn"])
@pytest.mark.parametrize("as_reader", [False, True])
def test_open_shapes_are_fixed_from_the_data(target, as_reader, conv_data):
    model = builders.conv_net()

    result = unchecked(model, iter(builders.samples(model, 12)) if as_reader else conv_data, target=target)

    assert shape_of(result.to_onnx().graph.input[0]) == [1, 3, 16, 16]
    assert result.report.samples == 12
    assert any("image=1x3x16x16" in note for note in result.report.notes)


@pytest.mark.parametrize(("given", "length"), [(None, 14), (["input_ids=1x20", "attention_mask=1x20"], 20)])
def test_tokens_are_padded_to_one_length(given, length):
    model, feeds = encoders.encoder(), encoders.sentences([9, 14, 5, 11] * 2)

    result = unchecked(model, feeds, target="qnn", input_shape=given)

    assert [shape_of(each) for each in result.to_onnx().graph.input] == [[1, length]] * 2
    assert any("padded with zeros" in note for note in result.report.notes)
    padded = {name: np.pad(rows, [(0, 0), (0, length - 9)]) for name, rows in feeds[0].items()}
    expected, actual = (
        builders.run(model, feeds[0])[0],
        checks.session(result.to_onnx(), literal=True).run(None, padded)[0],
    )
    assert np.linalg.norm(actual[:, :9] - expected) < 0.1 * np.linalg.norm(expected)


def test_shapes_that_the_data_leaves_open_are_refused():
    with pytest.raises(octile.InputError, match=r"needs fixed shapes, but 'input_ids' is \[1, 7\].*--input-shape"):
        unchecked(encoders.encoder(masked=False), encoders.sentences([5, 7], masked=False), target="qnn")


def test_a_plan_keeps_the_shapes_and_the_narrow_weights(command, conv_model, conv_data, tmp_path):
    flags = ["--target", "qnn", "--weights", "int4", "--no-verify"]
    command("quantize", conv_model, "--data", conv_data, *flags, "-o", "a.onnx", "--save-plan", "plan.json")
    command("apply", conv_model, "plan.json", "--no-verify", "-o", "b.onnx")

    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_rockchip_gets_opset_19_and_a_zero_point_for_each_bias(approximate):
    builder = Builder()
    x = builder.node("Gelu", builder.conv(builder.input("x", [1, 8, 4, 4]), 8, 8), approximate=approximate)
    model = builder.model(builder.conv(x, 8, 8), opset=21)
    feeds = builders.samples(model, 4)

    result = unchecked(model, feeds, target="rknn").to_onnx()

    onnx.checker.check_model(result, full_check=True)
    assert result.opset_import[0].version == 19
    assert [input_types(result, conv) for conv in checks.nodes_of(result, "Conv")] == [["int8", "int8", "int32"]] * 2
    assert checks.worst_db(model, result, feeds, literal=True) > 25


def test_an_operator_that_opset_19_lacks_is_named():
    builder = Builder()
    x = builder.node(
        "RMSNormalization", builder.dense(builder.input("x", [1, 32]), 32, 32), builder.weight(32), name="rms"
    )
    model = builder.model(x, opset=23)

    with pytest.raises(octile.InputError, match="RMSNormalization 'rms'. Export it again with opset 19"):
        unchecked(model, builders.samples(model, 2), target="rknn")


@pytest.mark.parametrize(
    ("form", "activations", "expected"),
    [
        ({"length": 512}, "int8", "int8"),
        ({"length": 513}, "int8", "float"),
        ({"length": 12, "head_size": 8}, "int8", "float"),
        ({"length": 12}, "fp8", "float"),
        ({"length": 513, "masked": False}, "fp8", "int8"),
    ],
)
def test_tensorrt_gets_quantized_attention_only_where_it_fuses_it(form, activations, expected):
    preview = octile.dry_run(encoders.encoder(**form), target="tensorrt", activations=activations)

    assert [node.precision for node in preview.nodes if node.name in ("scores", "mix")] == [expected] * 2


def test_fp8_goes_only_where_tensorrt_has_kernels():
    builder = Builder()
    x = builder.conv(builder.input("x", [1, 32, 8, 8]), 32, 32, kernel=5, name="taps25")
    x = builder.conv(x, 32, 32, kernel=7, name="taps49")
    x = builder.node("Conv", x, builder.weight(32, 16, 1, 1), group=2, name="groups16")
    x = builder.node("Conv", x, builder.weight(32, 8, 1, 1), group=4, name="groups8")
    x = builder.node("ConvTranspose", x, builder.weight(32, 32, 2, 2), name="transposed")
    model = builder.model(builder.node("GlobalAveragePool", x, name="pool"))

    def quantized(activations):
        nodes = octile.dry_run(model, target="tensorrt", activations=activations).nodes
        return [node.name for node in nodes if node.precision != "float"]

    assert quantized("fp8") == ["taps25", "groups16"]
    assert len(quantized("int8")) == 6


def test_tensorrt_computes_wholly_in_float16_when_asked():
    model = builders.residual_net()
    feeds = builders.samples(model, 4)

    advised = unchecked(model, feeds, target="tensorrt")
    result = unchecked(model, feeds, target="tensorrt", float_type="float16")

    assert any("--float-type float16" in note for note in advised.report.notes)
    half = result.to_onnx()
    onnx.checker.check_model(half, full_check=True)
    assert len(checks.nodes_of(half, "Cast")) == 2
    scales = [checks.constants_of(half)[node.input[1]] for node in checks.nodes_of(half, "DequantizeLinear")]
    assert {each.dtype.name for each in scales} == {"float16"}
    assert all(np.array_equal(each.scales, each.scales.astype(np.float16)) for each in result.plan.quantizers)
    assert checks.worst_db(model, half, feeds, literal=True) > 30


def test_tensorrt_gets_no_4_bit_rows_of_odd_length():
    builder = Builder()
    model = builder.model(builder.dense(builder.dense(builder.input("x", [1, 128]), 128, 128), 128, 33))

    result = unchecked(model, None, target="tensorrt", mode="weights4")

    assert [each.precision for each in result.plan.decisions if each.layer] == ["weights4", "weights8"]


def test_the_web_target_keeps_to_kernels_that_both_back_ends_have():
    model = builders.conv_net()
    feeds = builders.samples(model, 8)

    usual = octile.quantize(model, target="web")
    integer = checks.quantize(model, feeds, target="web", mode="static")

    assert usual.report.mode == "weights8" and usual.report.bytes < 0.4 * usual.report.float_bytes
    assert not any("WebGPU" in warning for warning in usual.report.warnings)
    assert any("no browser ran" in note for note in usual.report.notes)
    assert usual.report.speedup is None
    assert any("WebGPU has no kernels for" in each and "QuantizeLinear" in each for each in integer.report.warnings)


def test_the_web_target_names_operators_that_webgpu_lacks_and_writes_no_8_bit_blocks():
    builder = Builder()
    model = builder.model(
        builder.dense(builder.node("Softplus", builder.dense(builder.input("x", [1, 128]), 128, 128)), 128, 128)
    )

    result = octile.quantize(model, target="web", mode="weights4", overrides="matmul0,precision=weights8")

    packed = checks.nodes_of(result.to_onnx(), "MatMulNBits")
    assert [each.i for node in packed for each in node.attribute if each.name == "bits"] == [4]
    assert any("WebGPU has no kernels for 1 Softplus" in warning for warning in result.report.warnings)
