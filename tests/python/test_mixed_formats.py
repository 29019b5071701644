"""What the integer and the weight-only modes share."""

import builders
import checks
import decoders
import numpy as np
import pytest

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")


def precisions(result):
    return {each.node: each.precision for each in result.plan.decisions if each.layer}


@pytest.mark.parametrize(
    ("target", "mode"), [("onnxruntime", "static"), ("onnxruntime", "dynamic"), ("openvino", "static")]
)
def test_int8_and_int4_layers_share_a_model(target, mode, tmp_path):
    model = decoders.tied_model(2, head="own")
    options = {"target": target, "mode": mode, "overrides": "glob:up*,precision=weights4", "without": "repair"}
    result = octile.quantize(model, decoders.tokens(24), **options)
    assert precisions(result)["up0"] == precisions(result)["up1"] == "weights4"
    assert precisions(result)["gate0"] == ("dynamic" if mode == "dynamic" else "int8")

    held_out = decoders.tokens(4, seed=1)
    nearest = octile.quantize(model, decoders.tokens(24), **(options | {"without": ["repair", "rounding"]}))
    assert checks.worst_db(model, result.to_onnx(), held_out) > checks.worst_db(model, nearest.to_onnx(), held_out) + 1

    octile.save_plan(result, tmp_path / "plan.json")
    assert octile.apply(model, tmp_path / "plan.json").to_bytes() == result.to_bytes()


def test_blocks_are_refused_where_the_target_has_none():
    model = builders.mlp()
    with pytest.raises(octile.InputError, match="has no effect: npu"):
        octile.quantize(model, builders.samples(model, 4), target="npu", overrides="matmul0,precision=weights4")


def test_equalisation_folds_into_an_rms_norm():
    builder = builders.Builder()
    gain = np.ones(128, np.float32)
    gain[:2] = 60
    weight = builder.random.normal(0, 0.1, (128, 128)).astype(np.float32) / gain[:, None]
    x = builder.node("RMSNormalization", builder.input("x", [1, 24, 128]), builder.constant(gain))
    model = builder.model(builder.node("MatMul", x, builder.constant(weight)), opset=23)
    result = octile.quantize(model, builders.samples(model, 48), mode="static", quantize_all=True).to_onnx()
    assert not checks.nodes_of(result, "Mul")
    assert checks.worst_db(model, result, builders.samples(model, 4, seed=1)) > 30


def test_min_sqnr_raises_more_weights_to_8_bits():
    model, feeds = decoders.tied_model(3), decoders.tokens(24)
    usual = octile.quantize(model, feeds, mode="weights4")
    need = usual.report.sqnr_db + 4
    steered = octile.quantize(model, feeds, mode="weights4", min_sqnr=need)
    assert steered.report.sqnr_db >= need
    narrow, before = (
        {node for node, each in precisions(result).items() if each == "weights4"} for result in (steered, usual)
    )
    assert narrow and narrow < before
    assert usual.report.verification.held_out and not steered.report.verification.held_out
    with pytest.raises(octile.LimitError, match="cannot be met"):
        octile.quantize(model, feeds, mode="weights4", min_sqnr=need, max_bits=5.5)


def test_no_verify_does_not_change_4_bit_weights():
    model, feeds = decoders.tied_model(2), decoders.tokens(16)
    checked, unchecked = (octile.quantize(model, feeds, mode="weights4", no_verify=off) for off in (False, True))
    assert checked.to_bytes() == unchecked.to_bytes()


def test_repair_lifts_a_table_whose_rows_hide_their_signal():
    builder = builders.Builder()
    table = builder.random.normal(size=(1024, 128)).astype(np.float32)
    table[:, 0] = 500  # sets each row's scale, and is then dropped
    x = builder.node("Gather", builder.constant(table), builder.input("input_ids", [1, 64], np.int64), name="embed")
    x = builder.node("Mul", x, builder.constant(np.arange(128, dtype=np.float32).clip(0, 1)))
    model = builder.model(builder.dense(builder.node("Tanh", x), 128, 128, name="dense"))
    result = octile.quantize(model, decoders.tokens(24))
    assert precisions(result)["embed"] == "float"
    assert precisions(result)["dense"] != "float"
    assert result.report.sqnr_db > 25
