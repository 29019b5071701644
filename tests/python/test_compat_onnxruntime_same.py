"""The same calls go to `onnxruntime.quantization` and to the drop-in, and what a caller can see is compared."""

import importlib
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import builders
import checks
import numpy as np
import onnx
import pytest
from drop_ins import Reader, activation_grids, float_layers, interface, lookup_net, lookups, weight_types
from onnxruntime import quantization as peer
from onnxruntime.quantization import CalibrationMethod, QuantFormat, QuantType

import octile
from octile.compat import onnxruntime as ours

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")

NET = builders.conv_net(channels=64)
# One sign reaches much further than the other, so every way to centre or clip a range shows.
FEEDS = [{"image": np.exp(feed["image"] / 2) - 1} for feed in builders.samples(NET, 8)]
UNSIGNED = {"activation_type": QuantType.QUInt8}
PERCENTILE = {"calibrate_method": CalibrationMethod.Percentile}


def part(package, name):
    return importlib.import_module(f"{package.__name__}.{name}")


@pytest.fixture
def both(tmp_path, monkeypatch):
    """Runs `call(package)` for each, in a folder with float.onnx. It must write the same files, among them out.onnx."""

    def run(call, model=NET, feeds=FEEDS, largest=1.1):
        results = []
        for package in (peer, ours):
            (folder := tmp_path / package.__name__).mkdir()
            monkeypatch.chdir(folder)
            onnx.save(model, "float.onnx")
            returned = call(package)
            files = sorted(str(each) for each in Path().rglob("*") if each.is_file())
            size = sum(Path(each).stat().st_size for each in files if each.startswith("out"))
            made = onnx.load("out.onnx")
            sqnr = builders.sqnr(model, made, feeds)
            results.append(SimpleNamespace(model=made, files=files, size=size, sqnr=sqnr, returned=returned))
        real, own = results
        assert own.files == real.files
        assert interface(own.model) == interface(real.model)
        assert own.size <= largest * real.size
        assert own.sqnr > min(real.sqnr - 1.5, 60)
        return real, own

    return run


def static(**arguments):
    """Without refining, which would move the ranges, and with no layer left float for speed."""

    def call(package):
        own = {"octile": {"effort": "quick", "quantize_all": True}} if package is ours else {}
        extra = {**arguments.get("extra_options", {}), **own}
        package.quantize_static("float.onnx", "out.onnx", Reader(FEEDS), **arguments | {"extra_options": extra})

    return call


def assert_same_grids(real, own, names, steps=1):
    expected, got = activation_grids(real.model), activation_grids(own.model)
    for name in names:
        assert got[name][1].dtype == expected[name][1].dtype, name
        assert abs(int(got[name][1]) - int(expected[name][1])) <= steps, name
        assert got[name][0] == pytest.approx(expected[name][0], rel=0.02), name


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        UNSIGNED | {"weight_type": QuantType.QUInt8},
        UNSIGNED | {"per_channel": True, "reduce_range": True, "use_external_data_format": True},
        UNSIGNED | {"extra_options": {"ActivationRestrictedAsymmetric": True}},
        {"activation_type": QuantType.QUInt16, "extra_options": {"UseQDQContribOps": True}},
        {"extra_options": {"ActivationSymmetric": True}},
        PERCENTILE | {"extra_options": {"CalibPercentile": 99}},
        PERCENTILE | {"extra_options": {"CalibPercentile": 99, "CalibTensorRangeSymmetric": False}},
        {"extra_options": {"CalibPercentile": 90, "SmoothQuantAlpha": 0.7, "CalibMovingAverageConstant": 0.5}},
        {"extra_options": {"ForceQuantizeNoInputCheck": True, "WeightSymmetric": None, "Unheard": False}},
        {"extra_options": dict.fromkeys(["MinimumRealRange", "CalibStridedMinMax", "Unheard"])},
        {"nodes_to_exclude": ["", "absent"], "nodes_to_quantize": None, "calibration_providers": None},
        {"calibration_cache_path": "new/folder/ranges.json"},
    ],
    ids=str,
)
def test_static_types_scales_and_zero_points(both, arguments):
    real, own = both(static(**arguments))
    assert weight_types(own.model) == weight_types(real.model)
    assert_same_grids(real, own, ["image", "relu0_out", "relu1_out"])
    domains = [{node.domain for node in checks.nodes_of(each.model, "QuantizeLinear")} for each in (real, own)]
    assert domains[0] == domains[1]


def test_symmetric_uint8_keeps_the_middle_zero_point_after_a_relu(both):
    for result in both(static(**UNSIGNED, extra_options={"ActivationSymmetric": True})):
        assert {int(zero_point) for _, zero_point in activation_grids(result.model).values()} == {128}


def test_an_override_by_scale_and_zero_point(both):
    given = {"scale": np.array(0.05, np.float32), "zero_point": np.array(31, np.uint8), "quant_type": QuantType.QUInt8}
    real, own = both(static(**UNSIGNED, extra_options={"TensorQuantOverrides": {"image": [given]}}))
    assert_same_grids(real, own, ["image"], steps=0)


def test_integer_operators(both):
    real, own = both(static(**UNSIGNED, quant_format=QuantFormat.QOperator, extra_options={"DedicatedQDQPair": True}))
    assert len(checks.nodes_of(own.model, "QLinearConv")) == len(checks.nodes_of(real.model, "QLinearConv")) == 3


def test_an_operator_that_the_model_lacks_leaves_it_float(both):
    real, own = both(lambda package: package.quantize_dynamic("float.onnx", "out.onnx", ["LSTM"]))
    assert float_layers(own.model) == float_layers(real.model) == ["conv0", "conv1", "conv2"]


def test_an_empty_name_means_the_nameless_nodes(both):
    model = builders.conv_net(channels=64)
    model.graph.node[2].name = ""
    for result in both(static(nodes_to_exclude=[""]), model):
        assert len(float_layers(result.model)) == 1


def test_a_misspelt_name_warns(conv_model, tmp_path):
    with pytest.warns(octile.OctileWarning, match="nodes_to_exclude names 'cnov1'"):
        ours.quantize_dynamic(conv_model, tmp_path / "out.onnx", nodes_to_exclude=["cnov1"])


@pytest.mark.parametrize(
    ("enabled", "left_out", "integer_layers"), [(False, [], 0), (True, [], 4), (True, ["matmul1"], 2)]
)
def test_bodies_whose_nodes_share_names(both, enabled, left_out, integer_layers):
    inner = builders.mlp(features=256).graph
    body = onnx.helper.make_graph(inner.node, "body", [], inner.output, inner.initializer)
    builder = builders.Builder()
    builder.input("x", ["batch", 256])
    model = builder.model(builder.node("If", builder.input("flag", [], bool), then_branch=body, else_branch=body))

    def call(package):
        package.quantize_dynamic(
            "float.onnx", "out.onnx", ["MatMul"], nodes_to_exclude=left_out, extra_options={"EnableSubgraph": enabled}
        )

    for result in both(call, model, builders.samples(model, 2)):
        assert len(checks.nodes_of(result.model, "MatMulInteger")) == integer_layers


@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize("tied", [False, True])
def test_dynamic_shrinks_tables_too(both, weight_type, tied):
    def call(package):
        package.quantize_dynamic("float.onnx", "out.onnx", weight_type=weight_type)

    _, own = both(call, lookup_net(tied=tied), lookups(4))
    assert own.size < 0.3 * lookup_net().ByteSize()
    constants = checks.constants_of(own.model)
    zero_points = {constants[node.input[3]].dtype.name for node in checks.nodes_of(own.model, "MatMulInteger")}
    assert zero_points == {weight_type.name[1:].lower()}


@pytest.mark.parametrize("make", ["StaticQuantConfig", "DynamicQuantConfig", "DefaultWeightOnlyQuantConfig"])
def test_the_real_librarys_configurations(both, make):
    model = builders.mlp(features=256)
    feeds = builders.samples(model, 8)

    def call(package):
        kind = getattr(peer, make, None) or getattr(part(peer, "matmul_nbits_quantizer"), make)
        config = kind(Reader(feeds), op_types_to_quantize=["MatMul"]) if make.startswith("Static") else kind()
        package.quantize("float.onnx", "out.onnx", config)

    real, own = both(call, model, feeds)
    assert weight_types(own.model) == weight_types(real.model)


def test_get_qdq_config(both):
    def call(package):
        given = {"calibrate_args": {"symmetric": False}, "nodes_to_exclude": lambda model, node: node.name == "conv0"}
        config = package.get_qdq_config("float.onnx", Reader(FEEDS), **given)
        package.quantize("float.onnx", "out.onnx", config)
        fields = vars(config) | {"op_types_to_quantize": sorted(config.op_types_to_quantize)}
        return {name: getattr(value, "name", value) for name, value in fields.items() if "reader" not in name}

    real, own = both(call)
    assert own.returned == real.returned
    assert float_layers(own.model) == float_layers(real.model) == ["conv0"]


def test_the_configuration_for_qnn(both):
    builder = builders.Builder()
    x = builder.conv(builder.input("image", [1, 3, 16, 16]), 3, 64)
    model = builder.model(
        builder.node("Tanh", builder.conv(builder.node("Mul", x, builder.node("Sigmoid", x)), 64, 64))
    )

    def call(package):
        qnn = part(package, "execution_providers.qnn")
        assert not qnn.qnn_preprocess_model("float.onnx", "unchanged.onnx")
        config = qnn.get_qnn_qdq_config("float.onnx", Reader(FEEDS), activation_type=QuantType.QUInt16)
        package.quantize("float.onnx", "out.onnx", config)

    real, own = both(call, model)
    assert weight_types(own.model) == weight_types(real.model) == {"UINT8"}
    assert_same_grids(real, own, ["image", "sigmoid0_out"], steps=0)
    assert len(activation_grids(own.model)) == len(activation_grids(real.model)) == 6
    grids = [{(float(s), int(z)) for s, z in activation_grids(each.model).values()} for each in (real, own)]
    assert {(2**-16, 0), (2**-15, 2**15)} <= grids[0] & grids[1]


def calibrated(package, method=CalibrationMethod.MinMax, **extra):
    calibrator = package.create_calibrator("float.onnx", calibrate_method=method, extra_options=extra)
    calibrator.collect_data(Reader(FEEDS))
    return calibrator.compute_data()


def test_the_quantizer_class_with_tensorrts_options(both):
    types = ["Conv"]
    extra = {"ActivationSymmetric": True, "AddQDQPairToWeight": True, "DedicatedQDQPair": True}
    extra |= {"OpTypesToExcludeOutputQuantization": types, "QDQOpTypePerChannelSupportToAxis": {"MatMul": 1}}
    builder = builders.Builder()
    x = builder.node("Relu", builder.conv(builder.input("image", [1, 3, 16, 16]), 3, 64))
    model = builder.model(builder.node("Add", builder.conv(x, 64, 64), builder.conv(x, 64, 64)))

    def call(package):
        signed = (QuantType.QInt8, QuantType.QInt8)
        old = (peer.QuantizationMode.QLinearOps, True) if package is ours else ()  # the form before 1.18
        ranges = calibrated(package)
        quantizer = package.QDQQuantizer(
            onnx.load("float.onnx"), True, False, *old, *signed, ranges, [], [], types, extra
        )
        quantizer.quantize_model()
        quantizer.model.save_model_to_file("out.onnx", False)

    real, own = both(call, model)
    assert weight_types(own.model) == weight_types(real.model) == {"FLOAT"}
    assert_same_grids(real, own, ["image", "relu0_out"], steps=0)
    for result in (real, own):
        onnx.checker.check_model(result.model, full_check=True)
        read = [node.input[0] for node in checks.nodes_of(result.model, "QuantizeLinear")]
        assert (len(read), read.count("relu0_out")) == (6, 2)
        assert all(int(zero_point) == 0 for _, zero_point in activation_grids(result.model).values())


def test_the_quantizer_class_for_integer_operators(both):
    def call(package):
        given = (False, False, peer.QuantizationMode.QLinearOps, True, QuantType.QInt8, QuantType.QUInt8)
        kind = part(package, "onnx_quantizer").ONNXQuantizer
        quantizer = kind(onnx.load("float.onnx"), *given, calibrated(package), [], [], ["Conv", "Relu"], {})
        returned = quantizer.quantize_model()
        quantizer.model.save_model_to_file("out.onnx", True)
        return [node.op_type for node in returned.graph.node]

    real, own = both(call)
    assert own.returned.count("QLinearConv") == real.returned.count("QLinearConv") == 3
    assert_same_grids(real, own, ["image"])


def test_each_reader_gets_a_pair_of_its_own(both):
    builder = builders.Builder()
    x = builder.input("image", [1, 3, 16, 16])
    model = builder.model(builder.node("Add", builder.conv(x, 3, 512), builder.conv(x, 3, 512)))
    for result in both(static(**UNSIGNED, extra_options={"DedicatedQDQPair": True}), model):
        assert [node.input[0] for node in checks.nodes_of(result.model, "QuantizeLinear")].count("image") == 2
        assert len({node.input[0] for node in checks.nodes_of(result.model, "Conv")}) == 2


@pytest.mark.parametrize(("writer", "reader"), [(peer, ours), (ours, peer)])
def test_each_reads_the_others_cache_but_not_for_another_method(conv_model, tmp_path, writer, reader):
    cache = tmp_path / "new" / "ranges.json"
    arguments = {"op_types_to_quantize": ["Conv", "Relu"], "calibration_cache_path": cache}
    writer.quantize_static(conv_model, tmp_path / "first.onnx", Reader(FEEDS), **arguments)
    low, high = (end.item() for end in reader.load_tensors_data(cache)["image"].range_value)
    assert high == pytest.approx(max(feed["image"].max() for feed in FEEDS))
    reader.quantize_static(conv_model, tmp_path / "second.onnx", None, **arguments)
    assert activation_grids(onnx.load(tmp_path / "second.onnx"))["image"][0] == pytest.approx((high - low) / 255, 1e-5)
    with pytest.raises(ValueError, match="CalibrationMethod.MinMax.*CalibrationMethod.Entropy"):
        entropy = CalibrationMethod.Entropy
        reader.quantize_static(conv_model, tmp_path / "third.onnx", None, calibrate_method=entropy, **arguments)


def test_a_damaged_cache_is_named(tmp_path):
    (tmp_path / "ranges.json").write_text("{}")
    with pytest.raises(octile.InputError, match="ranges.json' is no calibration cache"):
        ours.load_tensors_data(tmp_path / "ranges.json")


@pytest.mark.parametrize("method", ["MinMax", "Entropy", "Percentile"])
def test_calibrators_classes_defaults_and_files(conv_model, tmp_path, method):
    seen = []
    for package in (peer, ours):
        (folder := tmp_path / package.__name__).mkdir()
        unused = {"moving_average": None, "per_channel": None, "max_intermediate_outputs": None}
        made = package.create_calibrator(
            conv_model, [], folder / "tapped.onnx", CalibrationMethod[method], False, None, unused
        )
        made.collect_data(Reader(FEEDS))
        package.write_calibration_table(made.compute_data(), folder)
        inputs = [each.name for each in checks.session(onnx.load(folder / "tapped.onnx")).get_inputs()]
        files = sorted(each.name for each in folder.iterdir())
        seen.append((type(made).__name__, made.symmetric, sorted(made.compute_data()), inputs, files))
    assert seen[0] == seen[1]


def test_the_augmented_copy_holds_external_weights_and_never_replaces_the_model(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    onnx.save(builders.conv_net(), model := tmp_path / "net.onnx", save_as_external_data=True)
    before = model.read_bytes()
    ours.create_calibrator(model, augmented_model_path=model)
    ours.create_calibrator(model, augmented_model_path=tmp_path / "elsewhere/copy.onnx")
    assert model.read_bytes() == before
    assert builders.sqnr(model, tmp_path / "elsewhere/copy.onnx", FEEDS[:1]) > 100


@pytest.mark.parametrize(
    "arguments",
    [
        {"op_types_to_quantize": ("MatMul", "Gather")},
        {"quant_format": QuantFormat.QDQ, "accuracy_level": 0, "is_symmetric": True},
        {"op_types_to_quantize": ("Conv",)},
    ],
    ids=str,
)
def test_weights_in_four_bits(both, arguments):
    def call(package):
        quantizer = part(package, "matmul_nbits_quantizer").MatMulNBitsQuantizer(
            "float.onnx", block_size=32, **arguments
        )
        quantizer.process()
        quantizer.model.save_model_to_file("out.onnx")

    real, own = both(call, lookup_net(), lookups(4))
    for op in ("MatMulNBits", "DequantizeLinear"):
        assert len(checks.nodes_of(own.model, op)) == len(checks.nodes_of(real.model, op)), op


def test_the_older_name_with_a_plain_iterable_for_gptq(tmp_path):
    from octile.compat.onnxruntime import matmul_4bits_quantizer as older

    model = builders.mlp()
    config = older.GPTQWeightOnlyQuantConfig(calibration_data_reader=builders.samples(model, 8))
    quantizer = older.MatMul4BitsQuantizer(model, block_size=32, is_symmetric=False, algo_config=config)
    quantizer.process()
    assert (quantizer.model.result.report.samples, len(checks.nodes_of(quantizer.model.model, "MatMulNBits"))) == (8, 2)


def test_the_debugging_helpers(both):
    def call(package):
        static()(package)
        debug, seen = part(package, "qdq_loss_debug"), []
        for name in ("out", "float"):
            debug.modify_model_output_intermediate_tensors(f"{name}.onnx", f"tapped_{name}.onnx")
            seen.append(debug.collect_activations(f"tapped_{name}.onnx", iter(FEEDS)))
        weights = debug.compute_weight_error(debug.create_weight_matching("float.onnx", "out.onnx"))
        return weights, debug.compute_activation_error(debug.create_activation_matching(*seen))

    (real_weights, real_errors), (weights, errors) = (each.returned for each in both(call))
    assert weights.keys() == real_weights.keys()
    assert weights["weight2"] == pytest.approx(real_weights["weight2"], abs=0.5)
    assert errors.keys() == real_errors.keys()
    for name, entry in errors.items():
        assert entry["xmodel_err"] == pytest.approx(real_errors[name]["xmodel_err"], abs=1.5), name


def test_tensors_that_a_rewrite_made_are_not_matched():
    four, five = [np.ones(4)], [np.ones(5)]
    saved = {f"{name}{side}": four for name in ("kept", "padded", "new") for side in ("", "_DequantizeLinear_Output")}
    assert list(part(ours, "qdq_loss_debug").create_activation_matching(saved, {"kept": four, "padded": five})) == [
        "kept"
    ]


def test_external_data_in_the_working_folder_is_replaced(conv_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sizes = []
    for _ in range(2):
        ours.quantize_dynamic(conv_model, "out.onnx", use_external_data_format=True)
        sizes.append(Path("out.onnx.data").stat().st_size)
    assert sizes[0] == sizes[1]
    assert builders.sqnr(conv_model, "out.onnx", FEEDS) > 30


def test_matching_weights_warns_of_equalised_ones(conv_model, tmp_path):
    model = onnx.load(conv_model)
    scaled = onnx.numpy_helper.to_array(model.graph.initializer[2]) * 2
    model.graph.initializer[2].CopyFrom(onnx.numpy_helper.from_array(scaled, "weight2"))
    checks.quantize(model, FEEDS).save(tmp_path / "out.onnx")
    with pytest.warns(octile.OctileWarning, match="1 weights, such as 'weight2'"):
        part(ours, "qdq_loss_debug").create_weight_matching(conv_model, tmp_path / "out.onnx")


def test_preprocessing_as_a_command(both):
    def call(package):
        words = ["--input", "float.onnx", "--output", "out.onnx", "--skip_symbolic_shape", "True", "--auto_merge"]
        subprocess.run([sys.executable, "-m", f"{package.__name__}.preprocess", *words], check=True)

    real, own = both(call)
    assert [node.name for node in own.model.graph.node] == [node.name for node in real.model.graph.node]


def test_the_peers_names_are_here():
    public = {name for name, value in vars(peer).items() if callable(value) and not name.startswith("_")}
    assert public - set(ours.__all__) <= {"CudaQuantizer"}
    assert part(ours, "registry").QDQRegistry.keys() == part(peer, "registry").QDQRegistry.keys()
    assert [each.tensor_type for each in ours.QuantType] == [each.tensor_type for each in QuantType]
