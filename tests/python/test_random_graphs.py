"""Any valid graph gives a valid result that loads, keeps its interface and stays close to float."""

import os
import random

import checks
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from random_graphs import LAYERS, random_case

EXAMPLES = int(os.environ.get("OCTILE_RANDOM_GRAPHS", "8"))
# A wrong axis, scale or wire leaves under 10 dB; rounding alone leaves about 30.
LEAST_DB = 15
# Fused kernels differ from the nodes as written only where a tie tips.
LEAST_FUSED_DB = 30
# An output that an activation all but switches off is judged against the size of the values before it.
LEAST_POWER = 0.25

VARIANTS = {
    "onnxruntime": {},
    "onnxruntime-by-cost": {"quantize_all": False},
    "onnxruntime-static": {"mode": "static", "method": "mse"},
    "onnxruntime-dynamic": {"mode": "dynamic"},
    "onnxruntime-int16": {"activations": "int16"},
    "onnxruntime-qoperator": {"format": "qoperator"},
    "onnxruntime-refined": {"effort": "standard"},
    "openvino": {"target": "openvino"},
    "openvino-refined": {"target": "openvino", "effort": "standard", "quantize_all": False},
    "tensorrt": {"target": "tensorrt"},
    "npu": {"target": "npu"},
    "npu-refined": {"target": "npu", "effort": "standard", "quantize_all": False},
}


def check(variant, seed, steps):
    case = random_case(seed, steps, samples=8)
    chance = random.Random(seed)
    share = chance.choice([0, 0.1, 0.4])
    excluded = [node for node in case.nodes if chance.random() < share]
    options = VARIANTS[variant]

    result = checks.quantize(case.model, case.feeds, exclude=[node.name for node in excluded], **options)

    model = result.to_onnx()
    checks.assert_valid(case.model, model)
    native = "target" not in options
    assert checks.worst_db(case.model, model, case.feeds, literal=not native, least_power=LEAST_POWER) > LEAST_DB
    for node in excluded:
        if node.op_type in LAYERS:
            assert result.plan.decision_of(node.name).precision == "float"
    if native:
        checks.assert_runs_as_planned(result)
        assert checks.worst_db(model, model, case.feeds, least_power=LEAST_POWER) > LEAST_FUSED_DB


@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)
@example(seed=144, steps=3)  # two bodies share a weight
@given(seed=st.integers(0, 2**32), steps=st.sampled_from([1, 3, 5, 8]))
def test_random_graphs(variant, seed, steps):
    check(variant, seed, steps)
