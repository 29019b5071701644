"""`octile compare`, on models that are quantized by hand, by ONNX Runtime and by octile."""

import builders
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_dynamic, quantize_static

import octile


class Reader(CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def with_quantizer(model, tensor, scale, zero_point=0):
    """A copy in which every node reads the tensor through a uint8 quantizer."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph = result.graph
    parameters = [f"{tensor}_scale", f"{tensor}_zero"]
    graph.initializer.extend(map(numpy_helper.from_array, [np.float32(scale), np.uint8(zero_point)], parameters))
    for node in graph.node:
        node.input[:] = [f"{name}_dq" if name == tensor else name for name in node.input]
    place = next((index + 1 for index, node in enumerate(graph.node) if tensor in node.output), 0)
    graph.node.insert(place, helper.make_node("DequantizeLinear", [f"{tensor}_q", *parameters], [f"{tensor}_dq"]))
    graph.node.insert(place, helper.make_node("QuantizeLinear", [tensor, *parameters], [f"{tensor}_q"], f"{tensor}_Q"))
    return result


def values_of(model, tensor, feeds):
    cut = onnx.ModelProto()
    cut.CopyFrom(model)
    cut.graph.output.insert(0, helper.make_empty_tensor_value_info(tensor))
    return np.concatenate([builders.run(cut, feed)[0].ravel() for feed in feeds]).astype(np.float64)


def decibels(exact, changed):
    return 10 * np.log10(np.sum(exact**2) / np.sum((exact - changed) ** 2))


def scale_weight(model, node_name, index, factors):
    name = next(node for node in model.graph.node if node.name == node_name).input[index]
    weight = next(each for each in model.graph.initializer if each.name == name)
    weight.CopyFrom(numpy_helper.from_array((numpy_helper.to_array(weight) * factors).astype(np.float32), name))


def by_node(result):
    return {layer["node"]: layer for layer in result["layers"]}


@pytest.fixture
def compare(command, tmp_path):
    def run(model, quantized, feeds):
        builders.save(model, tmp_path / "float.onnx")
        builders.save(quantized, tmp_path / "quantized.onnx")
        if not (tmp_path / "feeds").exists():
            builders.save_samples(feeds, tmp_path / "feeds")
        return command.json("compare", "float.onnx", "quantized.onnx", "--data", "feeds")

    return run


def by_onnxruntime(model, feeds, folder):
    source = builders.save(model, folder / "in.onnx")
    quantize_static(source, folder / "out.onnx", Reader(feeds), per_channel=True, activation_type=QuantType.QUInt8)
    return onnx.load(folder / "out.onnx")


def test_every_figure_is_what_numpy_finds(compare):
    model = builders.conv_net(layers=5)
    feeds = builders.samples(model, 4)
    coarse = with_quantizer(model, "relu0_out", 0.5)
    narrow = with_quantizer(model, "relu3_out", 0.01)
    both = with_quantizer(coarse, "relu3_out", 0.01)
    result = compare(model, both, feeds)
    layers = by_node(result)

    assert result["sqnr_db"] == pytest.approx(builders.sqnr(model, both, feeds), abs=0.05)
    assert layers["conv0"]["effect_db"] == pytest.approx(builders.sqnr(model, coarse, feeds), abs=0.05)
    assert layers["conv3"]["effect_db"] == pytest.approx(builders.sqnr(model, narrow, feeds), abs=0.05)
    exact = values_of(model, "relu3_out", feeds)
    for figure, source in [("alone_db", narrow), ("accumulated_db", both)]:
        expected = decibels(exact, values_of(source, "relu3_out_dq", feeds))
        assert layers["conv3"][figure] == pytest.approx(expected, abs=0.05)
    assert (layers["conv2"]["alone_db"], layers["conv2"]["effect_db"]) == (100, 100)
    assert layers["conv2"]["accumulated_db"] < 30

    seen = values_of(both, "relu3_out", feeds)
    site = result["clipping"][1]
    assert site["node"] == "relu3_out_Q"
    assert site["range"] == pytest.approx([0, 2.55])
    assert site["clipped"] == pytest.approx(np.mean(seen > 2.555), abs=1e-4)
    assert site["clipped"] > 0.01
    assert np.abs(site["histogram"] - np.histogram(seen, 64)[0]).sum() < 0.02 * seen.size


def test_layers_are_ranked_by_effect_and_not_by_their_own_error(compare):
    builder = builders.Builder()
    x = builder.input("image", [1, 8, 16, 16])
    main, side = builder.conv(x, 8, 8, name="main"), builder.conv(x, 8, 8, name="side")
    faint = builder.node("Conv", side, builder.weight(8, 8, 1, 1, scale=1e-4), name="faint")
    model = builder.model(builder.node("Add", main, faint))
    quantized = with_quantizer(with_quantizer(model, main, 0.1, 128), side, 2, 128)
    result = compare(model, quantized, builders.samples(model, 2))
    assert by_node(result)["side"]["alone_db"] < by_node(result)["main"]["alone_db"] - 20
    assert result["worst_layers"][0]["node"] == "main"


def test_a_dropped_relu_is_neither_error_nor_clipping(compare, tmp_path):
    model = builders.residual_net()
    feeds = builders.samples(model, 4)
    quantized = by_onnxruntime(model, feeds, tmp_path)
    assert not any(node.op_type == "Relu" for node in quantized.graph.node)
    result = compare(model, quantized, feeds)
    convolutions = [layer for layer in result["layers"] if layer["layer"]]
    assert len(convolutions) == 5
    assert all(25 < layer["accumulated_db"] < 60 and 25 < layer["alone_db"] < 60 for layer in convolutions)
    assert max(site["clipped"] for site in result["clipping"]) < 0.01
    operators = {each["op"]: each for each in result["operators"]}
    assert (operators["Conv"]["float_nodes"], operators["QLinearConv"]["quantized_nodes"]) == (5, 5)
    assert operators["QLinearConv"]["quantized_ms"] > 0 == operators["QLinearConv"]["float_ms"]


def test_renaming_every_inner_tensor_changes_nothing(compare, tmp_path):
    model = builders.residual_net()
    feeds = builders.samples(model, 2)
    quantized = by_onnxruntime(model, feeds, tmp_path)
    named = compare(model, quantized, feeds)
    inner = {name for node in quantized.graph.node for name in node.output} - {quantized.graph.output[0].name}
    names = {name: f"t{index}" for index, name in enumerate(sorted(inner))}
    del quantized.graph.value_info[:]
    for index, node in enumerate(quantized.graph.node):
        node.name = f"n{index}"
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    assert compare(model, quantized, feeds)["worst_layers"] == named["worst_layers"] != []


def test_equalised_channels_are_not_error_but_a_wrong_gain_is(compare):
    model, changed = builders.conv_net(), builders.conv_net()
    feeds = builders.samples(model, 4)
    factors = np.geomspace(0.5, 2, 32)
    scale_weight(changed, "conv0", 1, factors.reshape(-1, 1, 1, 1))
    scale_weight(changed, "conv0", 2, factors)
    unbalanced = compare(model, with_quantizer(changed, "relu0_out", 0.06), feeds)
    assert unbalanced["sqnr_db"] < 15
    assert unbalanced["worst_layers"][0]["sqnr_db"] < 15

    scale_weight(changed, "conv1", 1, 1 / factors.reshape(1, -1, 1, 1))
    layers = compare(model, with_quantizer(changed, "relu0_out", 0.06), feeds)["layers"]
    assert [layer["rescaled"] for layer in layers] == [True, False, False]
    assert min(layer[key] for layer in layers for key in ("alone_db", "accumulated_db", "effect_db")) > 30


def test_an_equalised_channel_that_only_noise_makes_fire_is_not_a_large_error(compare):
    model, changed = builders.conv_net(), builders.conv_net()
    feeds = builders.samples(model, 4)
    before = values_of(model, "conv1_out", feeds).reshape(4, 32, -1)
    factors = np.geomspace(0.5, 2, 32)
    factors[0] = 1000
    for each in (model, changed):
        bias = next(weight for weight in each.graph.initializer if weight.name == each.graph.node[2].input[2])
        silenced = numpy_helper.to_array(bias) - np.eye(32, dtype=np.float32)[0] * np.float32(before[:, 0].max() + 1e-3)
        bias.CopyFrom(numpy_helper.from_array(silenced, bias.name))
    scale_weight(changed, "conv1", 1, factors.reshape(-1, 1, 1, 1))
    scale_weight(changed, "conv1", 2, factors)
    scale_weight(changed, "conv2", 1, 1 / factors.reshape(1, -1, 1, 1))
    # The silent channel now just fires.
    scale_weight(changed, "conv1", 2, np.where(np.arange(32) == 0, 0.9, 1))
    assert values_of(changed, "relu1_out", feeds).max() > 100
    layer = by_node(compare(model, changed, feeds))["conv1"]
    assert layer["rescaled"]
    assert min(layer["alone_db"], layer["accumulated_db"]) > 30


def test_octiles_own_equalisation_is_allowed_for():
    model = builders.conv_net(layers=4)
    factors = np.geomspace(0.02, 5, 32)
    for maker, reader in [("conv0", "conv1"), ("conv1", "conv2")]:
        scale_weight(model, maker, 1, factors.reshape(-1, 1, 1, 1))
        scale_weight(model, maker, 2, factors)
        scale_weight(model, reader, 1, 1 / factors.reshape(1, -1, 1, 1))
    feeds = builders.samples(model, 16)
    result = octile.quantize(model, feeds, quantize_all=True, without=["rounding", "repair"], threads=1)
    assert any(step.name == "equalisation" and step.kept for step in result.report.refinements)
    layers = octile.compare(model, result.to_bytes(), feeds[:4]).layers
    assert any(layer.rescaled for layer in layers)
    assert min(min(layer.alone_db, layer.accumulated_db, layer.effect_db) for layer in layers) > 20


def test_dynamic_quantization(compare, tmp_path):
    model = builders.mlp(layers=3)
    quantize_dynamic(builders.save(model, tmp_path / "in.onnx"), tmp_path / "out.onnx")
    result = compare(model, onnx.load(tmp_path / "out.onnx"), builders.samples(model, 4))
    assert sorted(layer["node"] for layer in result["worst_layers"]) == ["matmul0", "matmul1", "matmul2"]
    assert result["clipping"] == []


def test_integer_inputs_and_outputs(command, conv_model, conv_data):
    options = ["--data", conv_data, "--effort", "quick", "--target", "npu"]
    command("quantize", conv_model, *options, "-o", "plain.onnx")
    command("quantize", conv_model, *options, "--integer-io", "-o", "integer.onnx")
    plain, integer = (
        command.json("compare", conv_model, name, *options[:2]) for name in ("plain.onnx", "integer.onnx")
    )
    assert integer["sqnr_db"] == plain["sqnr_db"] > 20
    assert integer["worst_layers"] == plain["worst_layers"] != []


def test_python_reads_a_generator_once_and_prints_as_the_command():
    model = builders.conv_net()
    feeds = builders.samples(model, 100)
    result = octile.compare(model, with_quantizer(model, "relu1_out", 0.05), iter(feeds))
    assert result.verification.samples == 100
    assert 16 <= result.layer_samples <= 32
    assert result.worst_layers[0].node in ("conv1", "conv2")
    assert result.clipping[0].tensor == "relu1_out"
    assert "The most sensitive layers" in str(result)


def test_bad_input(command, conv_model, conv_data, tmp_path):
    other = builders.save(builders.mlp(), tmp_path / "mlp.onnx")
    assert "--data" in command.error("compare", conv_model, conv_model)
    assert "'mlp.onnx' takes 'x (float32)'" in command.error("compare", conv_model, other, "--data", conv_data)
    assert "absent.onnx" in command.error("compare", conv_model, "absent.onnx", "--data", conv_data)
    builders.save(with_quantizer(builders.conv_net(), "relu0_out", 0.05), tmp_path / "q.onnx")
    assert "Name the float model first" in command("compare", "q.onnx", conv_model, "--data", conv_data).stderr
    assert "outputs unchanged" in command("compare", conv_model, conv_model, "--data", conv_data).stdout
