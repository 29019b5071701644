"""octile.compat.nncf on an `openvino.Model`."""

import builders
import checks
import numpy as np
import pytest

from octile.compat import nncf

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")

ALL = nncf.AdvancedQuantizationParameters(backend_params={"effort": "quick", "quantize_all": True})
RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.normal(size=(1, 4, 9, 9)).astype(np.float32)
PADS = {"strides": [2, 2], "pads_begin": [1, 0], "pads_end": [1, 1]}


@pytest.fixture
def ov(monkeypatch):
    monkeypatch.setenv("CI", "true")  # or OpenVINO reports its import over the network
    return pytest.importorskip("openvino")


def run(ov, model, feed):
    return ov.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(feed).to_tuple()


def weight(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int32)


def number(value):
    return np.array(value, np.float32)


def sizes(o, x):
    return o.shape_of(x, "i32")


# Each makes some outputs from OpenVINO's operators `o` and an input `x` whose batch is open.
GRAPHS = {
    "functions": lambda o, x: [
        getattr(o, name)(x)
        for name in [
            "abs",
            "ceiling",
            "cos",
            "erf",
            "exp",
            "floor",
            "hsigmoid",
            "hswish",
            "mish",
            "negative",
            "relu",
            "sigmoid",
            "sign",
            "sin",
            "softplus",
            "swish",
            "tanh",
        ]
    ],
    "functions with settings": lambda o, x: [
        *(o.gelu(x, "erf"), o.gelu(x, "tanh"), o.elu(x, 0.7), o.clamp(x, -0.5, 1), o.swish(x, number(2))),
        *(o.prelu(x, weight(4)), o.prelu(x, weight(1)), o.hard_sigmoid(x, number(0.3), number(0.4))),
        *(o.softmax(x, 1), o.log_softmax(x, 2), o.log(o.sqrt(o.exp(x)))),
    ],
    "arithmetic": lambda o, x: [
        *(getattr(o, name)(x, weight(9)) for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum")),
        *(
            o.power(x, number(2)),
            o.mod(o.negative(sizes(o, x)), ints(4)),
            o.floor_mod(x, number(0.7)),
            o.convert_like(sizes(o, x), x),
        ),
        *(o.divide(o.negative(sizes(o, x)), ints(2)), o.floor_mod(o.negative(sizes(o, x)), ints(4))),
    ],
    "logic": lambda o, x: [
        *(getattr(o, n)(o.floor(x), number(0)) for n in ("equal", "not_equal", "less", "less_equal", "greater_equal")),
        o.select(o.logical_and(o.greater(x, number(0)), o.logical_not(o.greater(x, number(1)))), x, number(7)),
        o.logical_or(o.greater(x, number(1)), o.less(x, number(0))),
    ],
    "convolutions": lambda o, x: [
        o.convolution(x, weight(6, 4, 3, 3), dilations=[2, 1], **PADS),
        o.convolution(x, weight(6, 4, 2, 2), dilations=[1, 1], auto_pad="SAME_LOWER", **PADS),
        o.group_convolution(x, weight(2, 3, 2, 3, 3), dilations=[1, 1], **PADS),
        o.convolution_backprop_data(x, weight(4, 6, 3, 3), output_padding=[1, 1], **PADS),
        o.group_convolution_backprop_data(x, weight(2, 2, 3, 3, 3), **PADS),
    ],
    "pools": lambda o, x: [
        o.max_pool(x, dilations=[1, 1], kernel_shape=[3, 3], rounding_type="ceil", **PADS).output(0),
        *(o.avg_pool(x, kernel_shape=[3, 3], exclude_pad=each, **PADS) for each in (False, True)),
        o.adaptive_avg_pool(x, ints(1, 1)),
        *(getattr(o, f"reduce_{name}")(x, ints(1, 3), True) for name in ("l2", "max", "mean", "min", "prod", "sum")),
    ],
    "norms": lambda o, x: [
        *(
            o.mvn(x, ints(2, 3), scaled, 0.1, mode)
            for scaled in (False, True)
            for mode in ("inside_sqrt", "outside_sqrt")
        ),
        o.batch_norm_inference(x, weight(4), weight(4), weight(4), np.abs(weight(4)), 0.01),
    ],
    "products": lambda o, x: [
        *(o.matmul(x, weight(5, 9), True, True), o.scaled_dot_product_attention(x, x, x)),
        o.scaled_dot_product_attention(x, x, x, weight(9, 9), number(0.2)),
        o.scaled_dot_product_attention(x, x, x, np.tri(9, dtype=bool)),
    ],
    "moves": lambda o, x: [
        *(o.reshape(x, ints(0, -1), True), o.transpose(x, ints(0, 2, 3, 1)), o.concat([x, x], -1)),
        *(o.squeeze(o.unsqueeze(x, ints(1, 2)), ints(2)), o.tile(x, ints(1, 2, 1, 1))),
        *(o.broadcast(weight(9), sizes(o, x)), o.gather(x, ints(2, -1), 1)),
        o.gather_elements(x, RANDOM.integers(0, 9, (1, 4, 9, 2)), 3),
        *o.split(x, 1, 2).outputs(),
        *o.variadic_split(x, 2, ints(2, -1, 3)).outputs(),
        *o.variadic_split(x, 3, o.concat([o.gather(sizes(o, x), ints(1), 0), ints(-1)], 0)).outputs(),
        *(o.pad(x, ints(0, 0, 1, 2), ints(0, 0, 2, 0), mode) for mode in ("constant", "reflect", "edge")),
        o.range(0, o.gather(sizes(o, x), 0, 0), 1, "f32"),
        *o.topk(x, 3, 2, "max", "value").outputs(),
    ],
    "slices": lambda o, x: [
        o.slice(x, ints(1, 7), ints(3, 2), ints(1, -2), ints(1, 3)),
        o.strided_slice(x, ints(0, 1, 0), ints(0, 3, 0), ints(1, 1, -2), [1, 0, 1], [1, 0, 1]),
        o.strided_slice(
            x, ints(0, -1, 2), ints(0, 0, 3), ints(1, 1, 1), [1, 0, 0], [1, 0, 0], shrink_axis_mask=[0, 1, 1]
        ),
    ],
    "resizing": lambda o, x: [
        o.interpolate(x, number([2, 2]), "nearest", "scales", None, None, "asymmetric", "floor", axes=ints(2, 3)),
        *(o.interpolate(x, ints(14, 12), mode, "sizes", axes=ints(2, 3)) for mode in ("linear_onnx", "cubic")),
    ],
}


@pytest.mark.parametrize("name", GRAPHS)
def test_onnx_runtime_computes_what_openvino_does(ov, name):
    from octile.compat.nncf._sources import source_of

    x = ov.opset13.parameter([-1, 4, 9, 9], np.float32, name="x")
    model = ov.Model([ov.opset13.result(each) for each in GRAPHS[name](ov.opset13, x)], [x])
    got = checks.session(source_of(model).model).run(None, {"x": IMAGE})
    for index, (actual, expected) in enumerate(zip(got, run(ov, model, IMAGE), strict=True)):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, err_msg=f"output {index}", strict=True)


@pytest.fixture
def net(ov):
    model = ov.Core().read_model(builders.residual_net().SerializeToString())
    model.input().get_tensor().set_names({"image", "pixels"})
    model.get_parameters()[0].set_layout(ov.Layout("NCHW"))
    model.set_rt_info("YOLO", ["model_info", "model_type"])
    return model


def images(count):
    return [feed["image"] for feed in builders.samples(builders.residual_net(), count)]


def integer_convolutions(model):
    def is_integer(op):
        return op.get_type_name() != "Constant" and op.get_type_name() != "Convert"

    return sum(
        is_integer(op.input_value(1).get_node()) for op in model.get_ops() if op.get_type_name() == "Convolution"
    )


@pytest.mark.parametrize("wrap", [None, lambda x: [x], lambda x: {"pixels": x}, lambda x: {0: x.astype(np.float64)}])
def test_a_model_comes_back_quantized_with_its_names(ov, net, tmp_path, wrap):
    quantized = nncf.quantize(net, nncf.Dataset(images(4), wrap), advanced_parameters=ALL)
    ov.save_model(quantized, tmp_path / "int8.xml", compress_to_fp16=False)
    loaded = ov.Core().read_model(tmp_path / "int8.xml")
    for new, old in zip(loaded.inputs + loaded.outputs, net.inputs + net.outputs, strict=True):
        assert (new.get_names(), new.get_partial_shape()) == (old.get_names(), old.get_partial_shape())
    assert loaded.get_parameters()[0].get_layout() == ov.Layout("NCHW")
    assert loaded.get_rt_info(["model_info", "model_type"]).astype(str) == "YOLO"
    assert (integer_convolutions(net), integer_convolutions(loaded)) == (0, 5)
    expected, actual = (run(ov, each, images(1)[0])[0] for each in (net, loaded))
    assert 25 < 10 * np.log10(np.sum(expected**2) / np.sum((expected - actual) ** 2)) < 70


def test_scopes_have_openvinos_names_and_types(net):
    names = [op.get_friendly_name() for op in net.get_ordered_ops() if op.get_type_name() == "Convolution"]
    scope = nncf.IgnoredScope(subgraphs=[nncf.Subgraph(names[1:2], names[2:3])], types=["Relu"])
    quantized = nncf.quantize(net, nncf.Dataset(images(4)), ignored_scope=scope, advanced_parameters=ALL)
    assert integer_convolutions(quantized) == 3
    with pytest.raises(nncf.ValidationError, match="the type 'Conv'"):
        nncf.quantize(net, nncf.Dataset(images(4)), ignored_scope=nncf.IgnoredScope(types=["Conv"]))


def test_accuracy_control_validates_compiled_models(ov, net):
    seen = []

    def validate(compiled, items):
        seen.append(compiled)
        return float(np.mean([compiled(item)[0] for item in items]))

    data = nncf.Dataset(images(4))
    assert isinstance(nncf.quantize_with_accuracy_control(net, data, data, validate), ov.Model)
    assert len(seen) > 1 and all(isinstance(each, ov.CompiledModel) for each in seen)


def test_what_cannot_be_converted_shows_the_way_from_onnx(ov):
    x = ov.opset13.parameter([1, 4, 9, 9], np.float32)
    model = ov.Model([ov.opset13.cum_sum(x, 1, name="sums")], [x])
    with pytest.raises(nncf.UnsupportedModelError, match=r"CumSum 'sums'.*\n.*onnx.load.*\n.*read_model"):
        nncf.quantize(model, nncf.Dataset([IMAGE]))


def test_a_conversion_that_changes_the_answers_is_refused(ov, net, monkeypatch):
    from octile.compat.nncf._openvino.operators import OPERATORS

    monkeypatch.setitem(OPERATORS, "Relu", OPERATORS["Abs"])
    with pytest.raises(nncf.UnsupportedModelError, match="output 0 comes out otherwise"):
        nncf.quantize(net, nncf.Dataset(images(4)))
