"""The format with integer operators computes what the Q/DQ format does."""

import builders
import numpy as np
import onnx
import pytest

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")


def mixed_net():
    b = builders.Builder()
    x = b.node("Relu", b.conv(b.input("image", ["batch", 3, 16, 16]), 3, 32))
    x = b.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = b.node("Add", x, b.node("LeakyRelu", b.conv(x, 32, 32), alpha=0.2))
    x = b.node("Concat", x, b.node("Mul", x, b.node("Sigmoid", b.conv(x, 32, 32))), axis=1)
    x = b.node("AveragePool", b.conv(x, 64, 32), kernel_shape=[2, 2])
    x = b.node("Flatten", b.node("GlobalAveragePool", b.conv(x, 32, 32)))
    x = b.node("Relu", b.node("Gemm", x, b.weight(64, 32, scale=0.2), b.weight(64), transB=1))
    x = b.node("Gemm", x, b.weight(64, 64, scale=0.2))
    model = b.model(b.node("MatMul", b.node("Unsqueeze", x, b.constant([1])), b.weight(64, 64)), opset=19)
    onnx.helper.set_model_props(model, {"labels": "a,b"})
    return model


@pytest.mark.parametrize("options", [{}, {"symmetric_activations": True}, {"exclude": "conv1"}], ids=str)
def test_both_formats_agree(options):
    model = mixed_net()
    feeds = builders.samples(model, 8)
    options = {"effort": "quick", "quantize_all": True, **options}
    qdq, result = (octile.quantize(model, feeds, format=form, **options) for form in ("qdq", "qoperator"))
    integer = result.to_onnx()
    onnx.checker.check_model(integer)
    ops = {node.name: node.op_type for node in integer.graph.node}
    assert [name for name, op in ops.items() if op in ("Conv", "Gemm", "MatMul")] == options.get("exclude", "").split()
    if "exclude" not in options:
        kernels = {"QLinearAdd", "QLinearConcat", "QLinearLeakyRelu", "QLinearAveragePool", "QLinearGlobalAveragePool"}
        assert kernels <= set(ops.values())
        assert list(ops.values()).count("QuantizeLinear") <= 2  # the input's, and one after the float SiLU
    assert (integer.graph.input, integer.graph.output) == (model.graph.input, model.graph.output)
    assert model.metadata_props[0] in integer.metadata_props
    for feed in feeds:
        got, expected = builders.run(integer, feed)[0], builders.run(qdq.to_bytes(), feed)[0]
        np.testing.assert_allclose(got, expected, atol=0.02 * abs(expected).max())
    assert result.report.verification.sqnr_db == pytest.approx(qdq.report.verification.sqnr_db, abs=1)
