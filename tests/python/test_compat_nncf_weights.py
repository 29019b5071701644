"""octile.compat.nncf's compress_weights and quantize_with_accuracy_control."""

import builders
import numpy as np
import pytest
from onnx import TensorProto

import octile
from octile.compat import nncf

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")

Mode = nncf.CompressWeightsMode
ONE_STEP = nncf.AdvancedScaleEstimationParameters(scale_steps=1)
UNCHECKED = nncf.AdvancedCompressionParameters(backend_params={"no_verify": True})


def stored(model):
    """The type of each weight's codes, with its block size."""
    types = {tensor.name: TensorProto.DataType.Name(tensor.data_type) for tensor in model.graph.initializer}
    return [
        (types[node.input[0]], next((each.i for each in node.attribute if each.name == "block_size"), 0))
        for node in model.graph.node
        if node.op_type == "DequantizeLinear"
    ]


def bits(model):
    return sorted(int(name[-1]) for name, _ in stored(model))


def compress(model, **arguments):
    return nncf.compress_weights(model, **{"advanced_parameters": UNCHECKED, **arguments})


def test_the_default_is_eight_bits_for_each_channel():
    model = builders.mlp()
    compressed = nncf.compress_weights(model)
    assert stored(compressed) == [("INT8", 0)] * 2
    assert builders.sqnr(model, compressed, builders.samples(model, 4)) > 35


@pytest.mark.parametrize(("mode", "codes"), [(Mode.INT4_SYM, "INT4"), (Mode.INT4_ASYM, "UINT4")])
def test_four_bits_in_groups_but_for_the_ignored_scope(mode, codes):
    model, scope = builders.mlp(layers=3), nncf.IgnoredScope(names=["matmul1"])
    compressed = compress(model, mode=mode, ratio=1, group_size=16, ignored_scope=scope)
    assert stored(compressed) == [(codes, 16)] * 2
    assert builders.sqnr(model, compressed, builders.samples(model, 4)) > 15


@pytest.mark.parametrize(("ratio", "narrow"), [(0.75, 3), (0.5, 2), (0, 0)])
def test_ratio_is_the_share_of_four_bit_weights(ratio, narrow):
    compressed = compress(builders.mlp(layers=4), mode=Mode.INT4_SYM, ratio=ratio)
    assert bits(compressed) == [4] * narrow + [8] * (4 - narrow)


def test_scoped_configs_are_refused_with_a_remedy_that_works():
    model = builders.mlp(layers=3)
    with pytest.raises(nncf.ParameterNotSupportedError, match=r"scoped_configs.*backend_params\['overrides'\]"):
        compress(model, mode=Mode.INT4_SYM, scoped_configs=[nncf.ScopedConfig(names=["matmul1"])])
    overrides = [octile.Override("matmul1", precision="weights8")]
    advanced = nncf.AdvancedCompressionParameters(backend_params={"overrides": overrides})
    assert bits(compress(model, mode=Mode.INT4_SYM, ratio=1, advanced_parameters=advanced)) == [4, 4, 8]


def test_all_layers_takes_in_the_embeddings():
    builder = builders.Builder()
    rows = builder.node("Gather", builder.weight(1024, 64), builder.input("ids", [1, 4], np.int64))
    model = builder.model(builder.dense(rows, 64, 64))
    assert bits(compress(model, mode=Mode.INT4_ASYM, ratio=1)) == [4, 8]
    assert bits(compress(model, mode=Mode.INT4_ASYM, all_layers=True)) == [4, 4]


def test_a_dataset_steers_the_rounding_unless_that_is_turned_off():
    model, random = builders.mlp(), np.random.default_rng(0)
    mixing = random.normal(size=(8, 128))
    feeds = [{"x": (random.normal(size=(64, 8)) @ mixing).astype(np.float32)} for _ in range(12)]
    results = [
        compress(model, mode=Mode.INT4_ASYM, ratio=1, dataset=nncf.Dataset(iter(feeds[:8])), awq=on, gptq=on)
        for on in (True, False)
    ]
    steered, plain = (builders.sqnr(model, result, feeds[8:]) for result in results)
    assert steered > plain + 3


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("mode", Mode.NF4),
        ("group_size", 48),
        ("lora_correction", True),
        ("gptq", True),
        ("backup_mode", nncf.BackupMode.FP8_E4M3),
        ("compression_format", nncf.CompressionFormat.FQ),
        ("sensitivity_metric", nncf.SensitivityMetric.HESSIAN_INPUT_ACTIVATION),
        ("advanced_parameters", nncf.AdvancedCompressionParameters(scale_estimation_params=ONE_STEP)),
    ],
)
def test_what_has_no_equivalent_is_refused_by_name(name, value):
    with pytest.raises(nncf.ParameterNotSupportedError, match=name):
        compress(builders.mlp(), **{"mode": Mode.INT4_SYM, "ratio": 0.5, "scale_estimation": True, name: value})


@pytest.mark.parametrize(("drop_type", "max_drop"), [(nncf.DropType.ABSOLUTE, 15), (nncf.DropType.RELATIVE, 0.015)])
def test_accuracy_control_gives_up_layers_until_the_metric_holds(drop_type, max_drop):
    model = builders.conv_net(layers=4, channels=64)
    feeds = builders.samples(model, 8)

    def validate(candidate, items):
        """Each integer layer costs 10 points of 1,000."""
        assert list(items) == ["first", "second"]
        weights = {tensor.name for tensor in candidate.graph.initializer}
        convolutions = [node for node in candidate.graph.node if node.op_type == "Conv"]
        return 1000 - 10 * sum(node.input[1] not in weights for node in convolutions), None

    assert validate(nncf.quantize(model, nncf.Dataset(feeds)), ["first", "second"])[0] < 985
    read_once = nncf.Dataset(iter(["first", "second"]), lambda item: pytest.fail("items go to validation_fn as is"))
    controlled = nncf.quantize_with_accuracy_control(
        model, nncf.Dataset(feeds), read_once, validate, max_drop=max_drop, drop_type=drop_type
    )
    assert validate(controlled, ["first", "second"])[0] >= 985
