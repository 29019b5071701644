"""octile.compat.nncf: each argument reaches the result, or is refused by name."""

import itertools

import builders
import numpy as np
import onnx
import pytest
from example_runs import run_example, save_photos
from onnx import numpy_helper

import octile
from octile.compat import nncf
from octile.compat.nncf.quantization import advanced_parameters as advanced
from octile.compat.nncf.quantization.range_estimator import RangeEstimatorParametersSet

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")

QUICK = {"effort": "quick", "quantize_all": True, "no_verify": True}


def quantize(model, feeds=None, parameters=None, **arguments):
    parameters = nncf.AdvancedQuantizationParameters(**{"backend_params": QUICK, **(parameters or {})})
    dataset = feeds if isinstance(feeds, nncf.Dataset) else nncf.Dataset(feeds or builders.samples(model, 4))
    return nncf.quantize(model, dataset, advanced_parameters=parameters, **arguments)


def dequantizer(model, value):
    """The constants that a value's DequantizeLinear reads, by position, or None if it has none."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    writer = next((node for node in model.graph.node if value in node.output), None)
    return [constants.get(name) for name in writer.input] if writer and writer.op_type == "DequantizeLinear" else None


def convolutions(model):
    return [node for node in model.graph.node if node.op_type == "Conv"]


def float_layers(model):
    return [index for index, node in enumerate(convolutions(model)) if dequantizer(model, node.input[1]) is None]


def first_layer(model, position):
    return dequantizer(model, convolutions(model)[0].input[position])


def test_the_defaults_give_a_faithful_model_and_leave_the_original_alone():
    model = builders.conv_net(channels=64)
    before, feeds = model.SerializeToString(), builders.samples(model, 8)
    quantized = nncf.quantize(model, nncf.Dataset(feeds))
    assert len(float_layers(quantized)) < 3
    assert builders.sqnr(model, quantized, feeds) > 25
    assert model.SerializeToString() == before


def test_an_endless_generator_is_read_no_further_than_subset_size():
    model, read = builders.conv_net(), []
    feed = builders.samples(model, 1)[0]
    quantize(model, nncf.Dataset(itertools.count(), lambda index: read.append(index) or feed), subset_size=5)
    assert read == [0, 1, 2, 3, 4]


def test_a_list_gives_its_first_items_and_more_than_octiles_own_limit():
    model = builders.conv_net(layers=1, side=4)
    feeds = [{"image": np.full((1, 3, 4, 4), index, np.float32)} for index in range(700)]
    assert first_layer(quantize(model, feeds, subset_size=600), 0)[1] == pytest.approx(599 / 255)


def test_a_dataset_gives_items_by_index():
    assert list(nncf.Dataset("abcd", str.upper).get_inference_data([2, 0])) == ["C", "A"]
    assert list(nncf.Dataset(itertools.count(10)).get_data([2, 0])) == [10, 12]


@pytest.mark.parametrize(("preset", "symmetric"), [("PERFORMANCE", True), ("MIXED", False)])
def test_presets(preset, symmetric):
    model = builders.conv_net()
    feeds = [{"image": feed["image"] + 2} for feed in builders.samples(model, 4)]
    assert (first_layer(quantize(model, feeds, preset=nncf.QuantizationPreset[preset]), 0)[2] == 128) == symmetric


@pytest.mark.parametrize(
    ("arguments", "largest"),
    [
        ({}, 64),
        ({"parameters": {"overflow_fix": nncf.OverflowFix.FIRST_LAYER}}, 64),
        ({"parameters": {"overflow_fix": nncf.OverflowFix.DISABLE}}, 127),
        ({"target_device": nncf.TargetDevice.CPU_SPR}, 127),
    ],
)
def test_weights_avoid_overflow_unless_told(arguments, largest):
    assert np.abs(first_layer(quantize(builders.conv_net(), **arguments), 1)[0]).max() == largest


def test_advanced_parameters_reach_the_model():
    model = builders.conv_net()
    per_tensor = {"weights_quantization_params": advanced.QuantizationParameters(per_channel=False)}
    assert first_layer(quantize(model, parameters=per_tensor), 1)[1].size == 1

    feeds = builders.samples(model, 64)
    feeds[0]["image"][0, 0, 0, 0] = 100
    scales = [
        first_layer(quantize(model, feeds, {"activations_range_estimator_params": estimator}), 0)[1]
        for estimator in (RangeEstimatorParametersSet.MINMAX, RangeEstimatorParametersSet.MEAN_QUANTILE)
    ]
    assert scales[0] > 100 / 255 > 10 * scales[1]


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ({"names": ["conv1"]}, [1]),
        ({"patterns": [r"(?P<op>conv)[12]"]}, [1, 2]),
        ({"patterns": ["onv1", "conv3"], "types": ["Softmax"], "names": ["absent"], "validate": False}, [3]),
        ({"subgraphs": [nncf.Subgraph(["add0"], ["add1"])]}, [3, 4]),
        ({"subgraphs": [nncf.Subgraph(["nncf_model_input_0"], ["conv1"])]}, [0, 1]),
        ({"subgraphs": [nncf.Subgraph(["add1"], ["add0"])], "validate": False}, []),
    ],
)
def test_ignored_scopes(scope, expected):
    assert float_layers(quantize(builders.residual_net(), ignored_scope=nncf.IgnoredScope(**scope))) == expected


def test_a_node_without_a_name_has_nncfs():
    model = builders.conv_net()
    for node in model.graph.node:
        node.name = ""
    assert float_layers(quantize(model, ignored_scope=nncf.IgnoredScope(names=["Conv_nncf_2"]))) == [1]


@pytest.mark.parametrize(
    ("scope", "message"),
    [
        ({"patterns": ["onv1"]}, "no node matches the pattern 'onv1'"),
        ({"patterns": ["("]}, "not a regular expression"),
        ({"types": ["Convolution"]}, "the type 'Convolution'"),
        ({"names": "conv0"}, "must be a list"),
        ({"subgraphs": [nncf.Subgraph(["conv2"], ["conv0"])]}, "no node matches Subgraph"),
        ({"subgraphs": [nncf.Subgraph(["conv0"], ["absent"])], "validate": False}, "'absent'"),
    ],
)
def test_bad_scopes(scope, message):
    with pytest.raises(nncf.ValidationError, match=message):
        quantize(builders.conv_net(), ignored_scope=nncf.IgnoredScope(**scope))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("quantize_outputs", True),
        ("quantizer_propagation_rule", advanced.QuantizerPropagationRule.DO_NOT_MERGE_BRANCHES),
        ("smooth_quant_alpha", 0.5),
        ("smooth_quant_alphas", nncf.AdvancedSmoothQuantParameters(matmul=0.5)),
        ("bias_correction_params", nncf.AdvancedBiasCorrectionParameters(threshold=3)),
        ("activations_quantization_params", advanced.QuantizationParameters(per_channel=True)),
        ("weights_quantization_params", advanced.QuantizationParameters(num_bits=4)),
        ("activations_range_estimator_params", RangeEstimatorParametersSet.MEDIAN_MINMAX),
        ("weights_range_estimator_params", RangeEstimatorParametersSet.MEAN_QUANTILE),
        ("backend_params", {"compress_weights": False}),
    ],
)
def test_what_has_no_equivalent_is_refused_by_name(name, value):
    with pytest.raises(nncf.ParameterNotSupportedError, match=name):
        quantize(builders.conv_net(), parameters={name: value})


def test_other_arguments_are_checked():
    model = builders.conv_net()
    with pytest.raises(nncf.ParameterNotSupportedError, match="mode=fp8_e4m3.*tensorrt"):
        quantize(model, mode=nncf.QuantizationMode.FP8_E4M3)
    with pytest.raises(nncf.ValidationError, match="subset_size"):
        quantize(model, subset_size=0)
    with pytest.raises(nncf.ValidationError, match="calibration_dataset must be an nncf.Dataset"):
        nncf.quantize(model, builders.samples(model, 1))
    with pytest.raises(octile.InputError, match="efort"):
        quantize(model, parameters={"backend_params": {"efort": "quick"}})


def test_other_frameworks_models_get_directions(monkeypatch):
    monkeypatch.setenv("CI", "true")  # or OpenVINO reports its import over the network
    openvino = pytest.importorskip("openvino")
    converted = openvino.Core().read_model(builders.conv_net().SerializeToString())
    with pytest.raises(nncf.UnsupportedBackendError, match=r"onnx.load.*\n.*read_model"):
        nncf.compress_weights(converted)
    module = type("Module", (), {"__module__": "torch.nn"})
    with pytest.raises(nncf.UnsupportedBackendError, match="torch.onnx.export"):
        nncf.quantize(type("Net", (module,), {})(), nncf.Dataset([]))


def test_external_weights_need_their_folder(tmp_path):
    onnx.save(builders.conv_net(), tmp_path / "net.onnx", save_as_external_data=True, location="net.data")
    model = onnx.load(tmp_path / "net.onnx", load_external_data=False)
    with pytest.raises(nncf.ValidationError, match="external_data_dir"):
        quantize(model)
    quantized = quantize(model, parameters={"backend_params": {**QUICK, "external_data_dir": str(tmp_path)}})
    assert builders.sqnr(builders.conv_net(), quantized, builders.samples(model, 2)) > 25


def test_the_generator_example(tmp_path):
    model, pixels = builders.weighted_conv_net(side=32), save_photos(tmp_path / "photos", 6, side=32)
    path = builders.save(model, tmp_path / "net.onnx")
    summary = run_example("nncf_generator.py", path, tmp_path / "photos", tmp_path / "out.onnx")
    assert "target openvino" in summary
    quantized = onnx.load(tmp_path / "out.onnx")
    assert quantized.graph.input == model.graph.input
    assert len(float_layers(quantized)) < 2
    feeds = [{"image": (photo[None] / 127.5 - 1).astype(np.float32), "w": np.array(0.7)} for photo in pixels]
    assert builders.sqnr(model, quantized, feeds) > 25


def test_the_subgraph_example_spans_a_trillion_paths(tmp_path):
    save_photos(tmp_path / "photos", 4)
    path = builders.save(builders.residual_net(blocks=43), tmp_path / "net.onnx")
    run_example("nncf_subgraph.py", path, tmp_path / "photos", tmp_path / "out.onnx", "--between", "add1", "add41")
    assert set(range(5, 85)) <= set(float_layers(onnx.load(tmp_path / "out.onnx"))) < set(range(87))
