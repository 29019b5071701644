"""The same calls go to NNCF and to the drop-in, and what a caller can see is compared."""

import importlib

import builders
import checks
import onnx
import pytest
from drop_ins import activation_grids, float_layers, interface, lookup_net, lookups, weight_types

from octile.compat import nncf as ours

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")


@pytest.fixture
def peer(monkeypatch):
    for name in ("CI", "NNCF_CI"):  # or OpenVINO and NNCF report their use over the network
        monkeypatch.setenv(name, "true")
    return pytest.importorskip("nncf")


def part(package, name):
    return importlib.import_module(f"{package.__name__}.{name}")


def assert_alike(model, feeds, real, own, margin=1.5):
    assert interface(own) == interface(real)
    assert own.ByteSize() <= 1.1 * real.ByteSize()
    assert builders.sqnr(model, own, feeds) > builders.sqnr(model, real, feeds) - margin


def test_the_peers_names_are_here(peer):
    for_pytorch = {
        "PruneMode",
        "StripFormat",
        "batch_norm_adaptation",
        "build_graph",
        "prune",
        "pruning_statistic",
        "strip",
    }
    public = {name for name, value in vars(peer).items() if getattr(value, "__module__", "").startswith("nncf.")}
    assert public - set(ours.__all__) <= for_pytorch | {"repack_weights"}
    assert ours.__version__.split(".")[0] == peer.__version__.split(".")[0]
    assert part(ours, "quantization").quantize is ours.quantize
    keys = [vars(part(each, "onnx.quantization.backend_parameters").BackendParameters) for each in (peer, ours)]
    assert all(keys[1][name] == value for name, value in keys[0].items() if name.isupper())


def test_the_peers_scope_under_its_newer_name(peer):
    if not hasattr(peer, "Scope"):
        pytest.skip("needs NNCF 3.5")
    for package in (peer, ours):
        compressed = ours.compress_weights(builders.mlp(layers=3), ignored_scope=package.Scope(names=["matmul1"]))
        assert [node.op_type for node in compressed.graph.node].count("DequantizeLinear") == 2


@pytest.mark.parametrize("preset", ["PERFORMANCE", "MIXED"])
def test_quantize_with_the_peers_own_objects(peer, preset):
    model = builders.conv_net(layers=4, channels=64)
    feeds = [{"image": feed["image"] + 1} for feed in builders.samples(model, 8)]
    estimators = part(peer, "quantization.range_estimator").RangeEstimatorParametersSet
    real, own = (
        package.quantize(
            model,
            peer.Dataset(feeds),
            preset=peer.QuantizationPreset[preset],
            ignored_scope=peer.IgnoredScope(subgraphs=[peer.Subgraph(["conv3"], ["conv3"])]),
            advanced_parameters=peer.AdvancedQuantizationParameters(
                overflow_fix=peer.OverflowFix.DISABLE,
                inplace_statistics=False,
                activations_range_estimator_params=estimators.MINMAX,
                backend_params={"quantize_all": True, "effort": "quick"} if package is ours else {},
            ),
        )
        for package in (peer, ours)
    )
    assert_alike(model, feeds, real, own)
    assert float_layers(own) == float_layers(real) == ["conv3"]
    assert weight_types(own) == weight_types(real)
    for name in ("image", "relu0_out", "relu1_out"):
        (scale, zero_point), (real_scale, real_zero_point) = (activation_grids(each)[name] for each in (own, real))
        assert scale == pytest.approx(real_scale, rel=0.02)
        as_unsigned = int(real_zero_point) + 128 * (real_zero_point.dtype == "int8")
        assert abs(int(zero_point) - as_unsigned) <= 1


@pytest.mark.parametrize(
    "arguments",
    [
        {"mode": "INT8_SYM", "group_size": -1},
        {"mode": "INT4_SYM", "group_size": -1, "all_layers": True},
        {"mode": "INT4_ASYM", "group_size": -1, "all_layers": True},
        {"mode": "INT4_SYM", "group_size": 32, "all_layers": True, "ignored": ["Gather"]},
        {"mode": "INT4_SYM", "group_size": 32, "all_layers": True, "ignored": ["Gather"], "backup_mode": "NONE"},
    ],
    ids=str,
)
def test_compress_weights(peer, arguments):
    given = dict(arguments)
    given["mode"] = peer.CompressWeightsMode[given["mode"]]
    given["backup_mode"] = peer.BackupMode[given["backup_mode"]] if "backup_mode" in given else None
    given["ignored_scope"] = peer.IgnoredScope(types=given.pop("ignored", []))
    given["advanced_parameters"] = peer.AdvancedCompressionParameters()

    def net():  # NNCF changes the model that it gets, and needs this opset for DequantizeLinear in blocks
        model = onnx.version_converter.convert_version(lookup_net(), 21)
        model.ir_version = 10
        return model

    real, own = (package.compress_weights(net(), **given) for package in (peer, ours))
    onnx.checker.check_model(own, full_check=True)
    assert interface(own) == interface(real)
    assert own.ByteSize() <= 1.1 * real.ByteSize()
    assert weight_types(own) == weight_types(real)
    scales = [
        sorted(checks.constants_of(m)[n.input[1]].size for n in checks.nodes_of(m, "DequantizeLinear"))
        for m in (real, own)
    ]
    assert scales[1][:2] == scales[0][:2]
    assert (
        checks.worst_db(net(), own, lookups(4), literal=True)
        > checks.worst_db(net(), real, lookups(4), literal=True) - 1.5
    )


@pytest.mark.parametrize("group_size", [32, -1])
def test_without_a_backup_the_other_layers_stay_float(group_size):
    model = builders.mlp(layers=4)
    feeds = builders.samples(model, 8)
    given = {"mode": ours.CompressWeightsMode.INT4_SYM, "group_size": group_size, "ratio": 0.5}
    compressed = ours.compress_weights(model, backup_mode="none", dataset=ours.Dataset(iter(feeds)), **given)
    assert (weight_types(compressed), len(float_layers(compressed))) == ({"INT4", "FLOAT"}, 2)
    assert weight_types(ours.compress_weights(model, **given)) == {"INT4", "INT8"}
    assert weight_types(ours.compress_weights(lookup_net(), backup_mode="none", **given | {"ratio": 1})) == {
        "INT4",
        "FLOAT",
    }
    assert builders.sqnr(model, compressed, feeds) > 12


def test_external_weights_are_found_in_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(builders.mlp(), "net.onnx", save_as_external_data=True)
    parameters = ours.AdvancedCompressionParameters(backend_params=None, awq_params=None)
    compressed = ours.compress_weights(onnx.load("net.onnx", load_external_data=False), advanced_parameters=parameters)
    assert builders.sqnr(builders.mlp(), compressed, builders.samples(builders.mlp(), 2)) > 35
