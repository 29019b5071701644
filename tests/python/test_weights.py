"""The weight-only modes, through the Python package."""

import os
import signal
import subprocess
import sys
import time

import builders
import checks
import decoders
import numpy as np
import onnx
import pytest
import random_graphs
from onnx import numpy_helper

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")

CALIBRATION, UNSEEN = decoders.tokens(16), decoders.tokens(2, seed=1)


@pytest.fixture(scope="module")
def model():
    return decoders.tied_model(blocks=4)


def compress(model, data=None, **options):
    return octile.quantize(model, data, **({"mode": "weights4", "no_verify": True} | options))


def loaded(result, folder):
    result.save(folder / "result.onnx")
    return onnx.load(folder / "result.onnx")


def fidelity(model, folder, data=None, feeds=UNSEEN, **options):
    return builders.sqnr(model, loaded(compress(model, data, **options), folder), feeds)


def attributes(node):
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def products(model):
    return {node.name: node for node in model.graph.node if node.op_type == "MatMulNBits"}


def average_bits(model):
    sizes = {tensor.name: len(tensor.raw_data) for tensor in model.graph.initializer}
    sizes |= {node.output[0]: sizes[node.input[0]] for node in model.graph.node if node.op_type in ("Cast", "Identity")}
    nodes = products(model).values()
    stored = sum(sizes[name] for node in nodes for name in node.input[1:])
    return 8 * stored / sum(attributes(node)["K"] * attributes(node)["N"] for node in nodes)


def one_product(weight):
    builder = builders.Builder()
    return builder.model(builder.node("MatMul", builder.input("x", ["n", len(weight)]), builder.constant(weight)))


@pytest.mark.parametrize("target", ["onnxruntime", "openvino", "tensorrt"])
@pytest.mark.parametrize(("mode", "least"), [("weights4", 25), ("weights8", 37)])
def test_every_target_loads_a_close_result(model, tmp_path, target, mode, least):
    result = octile.quantize(model, CALIBRATION, mode=mode, target=target)
    assert result.report.verification.held_out
    assert result.report.verification.sqnr_db > least
    assert result.report.layers.weights_only == 14
    onnx.checker.check_model(loaded(result, tmp_path), full_check=True)


@pytest.mark.parametrize("mode", ["weights4", "weights8"])
def test_scales_take_16_bits_and_hold_without_graph_optimisation(model, mode):
    narrow, wide = (compress(model, mode=mode, effort="quick", float32_scales=each) for each in (False, True))
    kinds = [
        {each.data_type for each in result.to_onnx().graph.initializer if "_scale" in each.name}
        for result in (narrow, wide)
    ]
    assert kinds == [{onnx.TensorProto.FLOAT16}, {onnx.TensorProto.FLOAT}]
    assert narrow.report.bytes < wide.report.bytes
    usual = builders.sqnr(model, wide.to_onnx(), UNSEEN)
    assert checks.worst_db(model, narrow.to_onnx(), UNSEEN, literal=True) > usual - 1


def test_tiny_weights_keep_their_scales_in_32_bits():
    tiny = one_product(np.random.default_rng(0).normal(0, 1e-7, (128, 128)).astype(np.float32))
    assert builders.sqnr(tiny, compress(tiny, mode="weights8").to_onnx(), builders.samples(tiny, 2)) > 40


@pytest.mark.parametrize("head", ["copy", "transpose", "own"])
def test_the_rows_of_common_tokens_get_8_bits(tmp_path, head):
    tied = decoders.tied_model(blocks=2, head=head, size=12288)
    result = compress(tied, CALIBRATION, max_bits=5.1, without=["equalisation"] if head == "own" else [])
    precisions = {each.node: each.precision for each in result.plan.decisions}
    # Only where they are the table's rows too do these rows matter more than the others.
    assert (precisions["head_common"], precisions["head"]) == ("weights4" if head == "own" else "weights8", "weights4")
    edges = [{"input_ids": np.array([[0, 1023, 1024, 1025, 12287]])}]
    assert builders.sqnr(tied, result.to_onnx(), UNSEEN + edges) > 18
    result.save_plan(tmp_path / "plan.json")
    assert octile.apply(tied, tmp_path / "plan.json", no_verify=True).to_bytes() == result.to_bytes()


def test_a_layer_can_compute_dynamically_beside_stored_weights(model, tmp_path):
    result = compress(model, CALIBRATION, mode="weights8", overrides=[octile.Override("up0", precision="dynamic")])
    assert (result.report.layers.integer, result.report.layers.weights_only) == (1, 13)
    assert builders.sqnr(model, result.to_onnx(), UNSEEN) > 33
    result.save_plan(tmp_path / "plan.json")
    plan = octile.load_plan(tmp_path / "plan.json")
    assert octile.apply(model, plan, no_verify=True).to_bytes() == result.to_bytes()
    edited = (
        (tmp_path / "plan.json")
        .read_text()
        .replace('"down0": {"precision": "weights8"', '"down0": {"precision": "float"')
    )
    (tmp_path / "plan.json").write_text(edited)
    applied = octile.apply(model, tmp_path / "plan.json", no_verify=True)
    assert (applied.report.layers.integer, applied.report.layers.weights_only) == (1, 12)
    assert builders.sqnr(model, applied.to_onnx(), UNSEEN) > 33


def test_each_refinement_helps(model, tmp_path):
    flat = one_product(np.random.default_rng(0).normal(size=(256, 256)).astype(np.float32))
    feeds = builders.samples(flat, 16)
    assert fidelity(flat, tmp_path, feeds=feeds) > fidelity(flat, tmp_path, feeds=feeds, without=["ranges"]) + 0.1
    assert fidelity(model, tmp_path, CALIBRATION) > fidelity(model, tmp_path) + 3
    own = decoders.tied_model(blocks=2, head="own")
    plain = fidelity(own, tmp_path, CALIBRATION, without=["repair", "rounding", "equalisation"])
    assert fidelity(own, tmp_path, CALIBRATION, without=["repair", "rounding"]) > plain + 0.3
    assert fidelity(own, tmp_path, CALIBRATION, without=["repair", "equalisation"]) > plain + 1


def test_the_budget_goes_to_the_layers_that_harm_most():
    loud = decoders.tied_model(blocks=6, loud=3)
    result = compress(loud, CALIBRATION, max_bits=4.9, overrides=[octile.Override("head", precision="weights4")])
    raised = {each.node for each in result.plan.decisions if each.cause == "sensitive"}
    assert raised
    assert raised <= {"gate3", "up3", "down3"}


@pytest.mark.parametrize("bits", [4.4, 5.0, 6.5])
def test_max_bits_is_filled_but_not_passed(tmp_path, bits):
    square = builders.mlp(layers=16, features=128)
    assert bits - 0.3 < average_bits(loaded(compress(square, max_bits=bits), tmp_path)) <= bits


@pytest.mark.parametrize("target", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("mode", ["weights4", "weights8"])
@pytest.mark.parametrize("head", ["copy", "transpose"])
def test_a_tied_table_is_stored_once(tmp_path, target, mode, head):
    tied = decoders.tied_model(blocks=1, head=head)
    result = loaded(compress(tied, mode=mode, target=target), tmp_path)
    size = decoders.VOCABULARY * decoders.WIDTH
    assert sum(len(tensor.raw_data) >= size // 2 for tensor in result.graph.initializer) == 1
    assert builders.sqnr(tied, result, UNSEEN) > 18


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("precision", ["weights4", "weights8"])
@pytest.mark.parametrize("width", [96, 75])
def test_a_lookup_gives_exactly_what_the_plan_says(tmp_path, symmetric, precision, width):
    builder = builders.Builder()
    table = builder.weight(50, width)
    lookup = builder.model(builder.node("Gather", table, builder.input("ids", [2, "n"], np.int64)))
    result = compress(lookup, symmetric_weights=symmetric, overrides=[octile.Override("gather0", precision=precision)])
    (quantizer,) = result.plan.quantizers
    scales, zeros = (
        np.reshape(each, (50, -1)).repeat(32, 1)[:, :width] for each in (quantizer.scales, quantizer.zero_points)
    )
    weights = numpy_helper.to_array(lookup.graph.initializer[0])
    expected = (np.clip(np.round(weights / scales) + zeros, quantizer.lowest, quantizer.highest) - zeros) * scales
    ids = np.array([[0, 49, 7], [-1, 3, 3]])
    np.testing.assert_allclose(builders.run(loaded(result, tmp_path), {"ids": ids})[0], expected[ids], rtol=1e-6)


@pytest.mark.parametrize(
    ("target", "rows", "precision"), [("onnxruntime", 101, "weights4"), ("tensorrt", 96, "weights8")]
)
def test_rows_that_no_block_divides(tmp_path, target, rows, precision):
    odd = one_product(np.random.default_rng(0).normal(size=(rows, 7)).astype(np.float32))
    result = compress(odd, target=target)
    assert result.plan.decisions[0].precision == precision
    assert builders.sqnr(odd, loaded(result, tmp_path), builders.samples(odd, 20)) > 18


def test_tensorrt_gets_signed_codes_and_positive_scales(model, tmp_path):
    result = loaded(compress(model, target="tensorrt", without=["repair"]), tmp_path)
    tensors = {tensor.name: tensor for tensor in result.graph.initializer}
    nodes = [node for node in result.graph.node if node.op_type == "DequantizeLinear"]
    assert len(nodes) == 14
    for node in nodes:
        assert len(node.input) == 2
        assert attributes(node)["block_size"] == 64
        assert tensors[node.input[0]].data_type == onnx.TensorProto.INT4
        assert numpy_helper.to_array(tensors[node.input[1]]).min() > 0


def test_scopes_and_overrides(model, tmp_path):
    overrides = [octile.Override("up0", precision="weights8"), octile.Override("up1", precision="float")]
    options = {"exclude": "gate0", "overrides": overrides, "block_size": 16, "symmetric_weights": True}
    result = compress(model, CALIBRATION, **options)
    saved = loaded(result, tmp_path)
    nodes = products(saved)
    assert not {"gate0", "up1"} & nodes.keys()
    assert (attributes(nodes["up0"])["bits"], attributes(nodes["up2"])["bits"]) == (8, 4)
    assert {(attributes(node)["block_size"], len(node.input)) for node in nodes.values()} == {(16, 3)}
    assert builders.sqnr(model, saved, UNSEEN) > 25
    preview = octile.dry_run(model, mode="weights4", **options)
    assert [(each.name, each.precision) for each in preview.nodes] == [
        (each.node, each.precision) for each in result.plan.decisions
    ]


def test_convolutions_and_gemms(tmp_path):
    for net in (builders.conv_net(), builders.mlp()):
        feeds = builders.samples(net, 8)
        for options in ({}, {"per_tensor_weights": True}):
            result = loaded(compress(net, feeds, mode="weights8", **options), tmp_path)
            assert result.ByteSize() < 0.36 * net.ByteSize()
            assert builders.sqnr(net, result, feeds) > 33


def test_the_result_does_not_depend_on_threads(model, tmp_path):
    assert loaded(compress(model, CALIBRATION, threads=1), tmp_path) == loaded(
        compress(model, CALIBRATION, threads=3), tmp_path
    )


def test_zero_and_tiny_weights(tmp_path):
    weight = np.zeros((64, 4), np.float32)
    weight[:, 1], weight[:, 2], weight[:, 3] = 1e-42, 3, -1e20
    flat, feeds = one_product(weight), [{"x": np.ones((1, 64), np.float32)}]
    for data in (None, feeds):
        np.testing.assert_allclose(
            builders.run(loaded(compress(flat, data), tmp_path), feeds[0])[0],
            [[0, 0, 192, -64e20]],
            rtol=0.02,
            atol=1e-20,
        )


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"max_bits": 4.1, "block_size": 32}, octile.LimitError, "take 4.63 bits"),
        ({"max_memory": "10MB"}, octile.LimitError, "largest layers"),
        ({"target": "tensorrt", "block_size": 32}, octile.InputError, "64 or 128"),
        ({"without": ["rounding"]}, octile.InputError, "no data"),
        ({"overrides": [octile.Override("up0", precision="int8")]}, octile.InputError, "fixes no ranges"),
        ({"overrides": [octile.Override("add0", precision="weights8")]}, octile.InputError, "no effect"),
    ],
)
def test_refusals(model, options, error, words):
    with pytest.raises(error, match=words):
        compress(model, **options)


def test_weights_that_are_not_finite_are_named():
    with pytest.raises(octile.InputError, match="'matmul0' hold NaN"):
        compress(one_product(np.full((32, 4), np.nan, np.float32)))


@pytest.mark.parametrize("seed", [*range(int(os.environ.get("OCTILE_RANDOM_MODELS", "12"))), 27, 55, 86])
def test_random_models_keep_their_meaning(seed):
    case = random_graphs.random_case(seed, 8)
    mode = ("weights4", "weights8")[seed % 2]
    result = octile.quantize(case.model, case.feeds, mode=mode, quantize_all=True)
    assert result.report.verification.sqnr_db > (20 if mode == "weights8" else 8)


def recurrent(op, direction):
    builder = builders.Builder()
    count, gates = 1 + (direction == "bidirectional"), {"LSTM": 4, "GRU": 3}[op] * 64
    weights = [builder.weight(count, gates, 48, scale=0.15), builder.weight(count, gates, 64, scale=0.1)]
    bias = builder.weight(count, 2 * gates, scale=0.1)
    x = builder.input("x", [12, 1, 48])
    return builder.model(builder.node(op, x, *weights, bias, hidden_size=64, direction=direction))


@pytest.mark.parametrize(
    "options", [{"mode": "dynamic"}, {"mode": "dynamic", "per_tensor_weights": True}, {"mode": "weights4"}]
)
@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
@pytest.mark.parametrize("op", ["LSTM", "GRU"])
def test_recurrent_cells(tmp_path, op, direction, options):
    cell = recurrent(op, direction)
    result = octile.quantize(cell, effort="quick", **options)
    saved, integer = loaded(result, tmp_path), op == "LSTM" and options["mode"] == "dynamic"
    assert result.plan.decisions[0].precision == ("dynamic" if integer else "weights8")
    assert octile.dry_run(cell, **options).nodes[0].precision == result.plan.decisions[0].precision
    assert any(node.op_type == "DynamicQuantizeLSTM" for node in saved.graph.node) == integer
    assert saved.ByteSize() < 0.35 * cell.ByteSize()
    assert builders.sqnr(cell, saved, builders.samples(cell, 4)) > 28


def test_an_excluded_cell_stays_float():
    result = octile.quantize(recurrent("LSTM", "forward"), mode="dynamic", exclude="lstm0", no_verify=True)
    assert not result.plan.sites


def write_large_model(folder, layers, side):
    """With its weights in a file of their own, written a layer at a time."""
    builder = builders.Builder()
    x = builder.input("x", [4, side])
    weight = builder.random.standard_normal((side, side), np.float32) * np.float32(side**-0.5)
    with (folder / "weights.bin").open("wb") as stream:
        for index in range(layers):
            tensor = onnx.TensorProto(name=f"w{index}", data_type=1, dims=[side, side], data_location=1)
            for key, value in {"location": "weights.bin", "offset": stream.tell(), "length": weight.nbytes}.items():
                tensor.external_data.add(key=key, value=str(value))
            np.roll(weight, index, 0).tofile(stream)
            builder.weights.append(tensor)
            x = builder.node("MatMul", x, tensor.name)
    output = onnx.helper.make_tensor_value_info(x, 1, [4, side])
    graph = onnx.helper.make_graph(builder.nodes, "large", builder.inputs, [output], builder.weights)
    large = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)
    (folder / "large.onnx").write_bytes(large.SerializeToString())
    return folder / "large.onnx", builders.samples(large, 1)


@pytest.fixture
def scratch(tmp_path):
    """An empty folder for temporary files, and the environment that sends them there."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    return folder, os.environ | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(folder))


def test_spilled_codes_give_the_same_file_and_leave_nothing(command, tmp_path, scratch):
    path, _ = write_large_model(tmp_path, layers=40, side=512)
    words = ("quantize", path, "--mode", "weights4", "--no-verify", "-o")
    command(*words, "held.onnx")
    command(*words, "spilled.onnx", "--max-memory", "80MB", env=scratch[1])
    assert (tmp_path / "held.onnx").read_bytes() == (tmp_path / "spilled.onnx").read_bytes()
    assert not [each for each in scratch[0].iterdir() if each.is_dir()]


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_an_interrupted_run_leaves_nothing(command, tmp_path, scratch):
    path, _ = write_large_model(tmp_path, layers=40, side=512)
    data = builders.save_samples(builders.samples(onnx.load(path), 64), tmp_path / "data")
    words = ("quantize", path, "--mode", "weights4", "--no-verify", "--max-memory", "120MB", "--data", data)
    with command.start(*words, "-o", "small.onnx", env=scratch[1]) as process:
        while process.poll() is None and not list(scratch[0].glob("*/*.bin")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=600)
    assert process.returncode == 130
    assert not [each for each in scratch[0].iterdir() if each.is_dir()]
    assert not list(tmp_path.glob("small*"))


@pytest.mark.skipif(not os.environ.get("OCTILE_LARGE_TESTS"), reason="writes 3 GB; set OCTILE_LARGE_TESTS=1")
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak as Linux counts it")
def test_a_model_over_2_gb_is_converted_in_under_1_gb(command, tmp_path):
    path, (feed,) = write_large_model(tmp_path, layers=36, side=4096)
    assert (tmp_path / "weights.bin").stat().st_size > 2**31
    words = ("quantize", path, "--mode", "weights4", "--no-verify", "-o", "small.onnx")
    with command.start(*words, stdout=subprocess.DEVNULL, stderr=None) as process:
        _, status, usage = os.wait4(process.pid, 0)
    (tmp_path / "weights.bin").unlink()
    print(f"peak {usage.ru_maxrss >> 10} MB, {usage.ru_utime + usage.ru_stime:.1f} s of CPU")
    assert status == 0
    assert usage.ru_maxrss * 1024 < 1e9
    assert 0.5 < builders.run(tmp_path / "small.onnx", feed)[0].std() < 2
