"""--input-shape fixes open dimensions, and folds what then becomes constant."""

import builders
import checks
import numpy as np
import onnx
import pytest

import octile

FEEDS = [{"image": np.random.default_rng(seed).normal(size=(1, 3, 12, 20)).astype(np.float32)} for seed in range(4)]


def open_model():
    """It resizes its features to the size of the image, which it must ask for."""
    builder = builders.Builder()
    image = builder.input("image", ["batch", 3, "height", "width"])
    x = builder.node("Relu", builder.conv(image, 3, 32))
    sizes = builder.node("Shape", x)
    x = builder.node("Resize", builder.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), "", "", sizes)
    return builder.model(builder.conv(x, 32, 8))


def shape_of(value):
    return [each.dim_value for each in value.type.tensor_type.shape.dim]


@pytest.fixture
def words(tmp_path):
    builders.save(open_model(), tmp_path / "net.onnx")
    builders.save_samples(FEEDS, tmp_path / "data")
    return ["quantize", "net.onnx", "--data", "data", "--quantize-all", "-o", "q.onnx"]


@pytest.mark.parametrize(
    "shape", ["image=1x3x12x20", "1x3x12x20", "image=1,3,12,20", "image=[1, 3, 12, 20]", "1X3X12X20"]
)
def test_the_result_has_fixed_sizes_and_computes_none(command, tmp_path, words, shape):
    command(*words, "--input-shape", shape)
    result = onnx.load(tmp_path / "q.onnx")
    assert (shape_of(result.graph.input[0]), shape_of(result.graph.output[0])) == ([1, 3, 12, 20], [1, 8, 12, 20])
    assert checks.nodes_of(result, "Shape") == []
    assert checks.worst_db(open_model(), result, FEEDS) > 25


def test_plans_and_comparisons_keep_the_shape(command, tmp_path, words):
    command(*words, "--input-shape", "image=1x3x12x20", "--save-plan", "plan.json")
    command("apply", "net.onnx", "plan.json", "-o", "again.onnx")
    assert (tmp_path / "again.onnx").read_bytes() == (tmp_path / "q.onnx").read_bytes()
    assert all(
        each["accumulated_db"] > 25
        for each in command.json("compare", "net.onnx", "q.onnx", "--data", "data")["layers"]
    )


def test_python_takes_a_mapping():
    result = checks.quantize(open_model(), FEEDS, input_shape={"image": (1, 3, 12, 20)})
    assert shape_of(result.to_onnx().graph.input[0]) == [1, 3, 12, 20]


def test_inputs_that_share_a_dimension_get_it_too():
    builder = builders.Builder()
    model = builder.model(
        builder.dense(builder.node("Add", *(builder.input(name, ["rows", 32]) for name in "ab")), 32, 32)
    )
    result = octile.quantize(model, mode="weights8", input_shape={"a": (5, 32)}, no_verify=True).to_onnx()
    assert [shape_of(each) for each in result.graph.input] == [[5, 32], [5, 32]]


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("images=1x3x12x20", "names no input of 'net.onnx'. Start it with one of 'image'"),
        ("image=1x4x12x20", "which is batch x 3 x height x width"),
        ("image=3x12x20", "does not fit 'image'"),
        ("image=1x3x0x20", "every size over 0"),
        ("image=1x3x-1x20", "every size over 0"),
        ("image=", "NAME=SIZES"),
        ("image=1x3x99999x99999", "Give smaller sizes"),
        ("image=1x3x16x16", "12"),
    ],
)
def test_a_wrong_shape_is_refused(command, words, shape, message):
    assert message in command.error(*words, "--input-shape", shape)


def test_a_shape_that_the_input_has_already_is_refused():
    model = builders.weighted_conv_net()
    with pytest.raises(octile.InputError, match="no effect"):
        checks.quantize(model, builders.samples(model, 2), input_shape={"image": (1, 3, 16, 16)})
