"""A malformed graph is refused by name, and never crashes octile."""

import subprocess
import sys

import builders
import mutations
import numpy as np
import onnx
import pytest

import octile


def model_of(nodes, opset=17, weights=""):
    header = f'<ir_version: 8, opset_import: ["": {opset}, "com.microsoft": 1]>'
    return onnx.parser.parse_model(f"{header} g (float[2, 2] x) => (float[?, ?] y) {weights} {{ {nodes} }}")


@pytest.mark.parametrize(
    ("node", "weights", "fault"),
    [
        ("Gemm(x)", "", "lacks its input 1 (B)"),
        ("MatMul()", "", "lacks its input 0 (A)"),
        ('Concat <axis = 0> (x, "")', "", "lacks its input 1 (inputs)"),
        ("Relu(x, x)", "", "has 2 inputs, and takes at most 1"),
        ("com.microsoft.MatMulNBits(x)", "", "lacks its input 1"),
        ("Gemm(x, w)", "<float[2] w = {1, 2}>", "has the weight 'w' of shape [2], and needs one of rank 2"),
        ("Conv(x, w)", "<float w = {1}>", "has the weight 'w' of shape [], and needs one of rank 3 or more"),
        ("MatMul(x, w)", "<int64[2, 1] w = {1, 2}>", "reads 'w' of type int64 as its input 1 (B), which must match"),
        ("Reshape(x, w)", "<float[2] w = {1, 4}>", "reads 'w' of type float32 as its input 1 (shape), which cannot"),
    ],
)
def test_the_node_and_its_fault_are_named(node, weights, fault):
    with pytest.raises(octile.InputError) as error:
        octile.quantize(model_of(f"[bad] y = {node}", weights=weights), mode="dynamic")
    assert f"node 'bad' {fault}" in str(error.value)


@pytest.mark.parametrize(
    "words",
    [
        "quantize m.onnx --data x.npy",
        "calibrate m.onnx --data x.npy",
        "table m.onnx --data x.npy",
        "compare m.onnx m.onnx --data x.npy",
        "evaluate m.onnx m.onnx --data x.npy",
        "inspect m.onnx",
        "draw m.onnx",
    ],
)
def test_every_subcommand_checks(command, tmp_path, words):
    builders.save(model_of("[bad] y = Gemm(x)"), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.ones((2, 2, 2), np.float32))
    assert "'m.onnx' is not valid ONNX: the Gemm node 'bad' lacks its input 1" in command.error(*words.split())


@pytest.mark.parametrize(
    ("nodes", "opset", "weights"),
    [
        ("y = LayerNormalization(x, w)", 13, "<float[2] w = {1, 2}>"),
        ('y = Clip(x, "", w)', 17, "<float w = {1}>"),
        ('y = Gemm(x, x, "")', 17, ""),
        ('y, "" = Dropout(x)', 17, ""),
        ("y = Pow(x, w)", 17, "<int64 w = {2}>"),
        ("z = MatMul(x, w)  y = Add(x, z)", 17, "<float[2] w = {1, 2}>"),
        ("y = com.microsoft.Gelu(x)", 17, ""),
    ],
)
def test_what_onnx_runtime_runs_is_not_refused(nodes, opset, weights):
    model = model_of(nodes, opset, weights)
    assert builders.run(model, {"x": np.ones((2, 2), np.float32)})[0].shape == (2, 2)
    assert "<svg" in octile.draw(model)


def test_an_omitted_last_input_does_not_reach_the_runtime():
    model = mutations.attention()
    next(node for node in model.graph.node if node.op_type == "LayerNormalization").input[2] = ""
    result = octile.quantize(model, mutations.feeds_for(model), mode="static", effort="quick", quantize_all=True)
    assert result.report.layers.integer > 0
    assert all(node.input[-1] for node in result.to_onnx().graph.node)


def test_seeded_mutations_never_crash():
    # In a process of its own, so that a crash fails this test alone and the last line names the mutation.
    run = subprocess.run([sys.executable, mutations.__file__, "0", "160"], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout[-300:] + run.stderr[-2000:]
    assert run.stdout.count("refused") > 60
    assert run.stdout.count("accepted") > 5
