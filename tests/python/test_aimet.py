"""AIMET's encodings, out and in. scripts/test-toolkits has AIMET itself read them."""

import json
import os
import subprocess

import builders
import checks
import numpy as np
import onnx
import pytest

import octile

AIMET = os.environ.get("OCTILE_TEST_AIMET")


@pytest.fixture
def encodings(command, conv_model, conv_data, tmp_path):
    command("table", conv_model, "--data", conv_data, "--format", "aimet")
    return json.loads((tmp_path / "calibration.encodings").read_text())


def by_name(entries):
    return {each["name"]: each for each in entries}


def test_the_encodings_cover_the_real_ranges(encodings):
    model = builders.conv_net()
    activations, weights = by_name(encodings["activation_encodings"]), by_name(encodings["param_encodings"])

    assert encodings["version"] == "1.0.0"
    assert list(activations) == ["image", "relu0_out", "relu1_out", "conv2_out"]
    outputs = checks.outputs(model, builders.samples(model, 12))[0]
    (scale,), (offset,) = activations["conv2_out"]["scale"], activations["conv2_out"]["offset"]
    assert (scale * offset, scale * (offset + 255)) == pytest.approx((outputs.min(), outputs.max()), abs=scale / 2)
    assert activations["relu0_out"]["offset"] == [0]
    assert list(weights) == ["weight0", "weight2", "weight4"]
    assert weights["weight2"]["scale"] == pytest.approx(
        np.abs(checks.constants_of(model)["weight2"]).max((1, 2, 3)) / 127
    )
    assert (weights["weight2"]["enc_type"], set(weights["weight2"]["offset"])) == ("PER_CHANNEL", {-128})


def test_python_writes_the_same_file(encodings, conv_model, conv_data, tmp_path):
    (path,) = octile.table(conv_model, conv_data).save(tmp_path / "own.json", "aimet")

    assert json.loads(path.read_text()) == encodings
    with pytest.raises(octile.InputError, match="need the model's weights"):
        octile.Table({"x": (0, 1)}).save(tmp_path / "none.json", "aimet")


def in_version(version, entries):
    if version == "1.0.0":
        return {"activation_encodings": entries}
    if version == "0.6.1":
        each = {e["name"]: [{"bitwidth": 8, "scale": e["scale"][0], "offset": e["offset"][0]}] for e in entries}
        return {"activation_encodings": each}
    signed = [
        {"name": e["name"], "output_dtype": "int8", "y_scale": e["scale"][0], "y_zero_point": -e["offset"][0] - 128}
        for e in entries
    ]
    return {"encodings": [*signed, {"name": "weight0", "output_dtype": "int8", "y_scale": [1.0] * 32, "axis": 0}]}


@pytest.mark.parametrize("version", ["0.6.1", "1.0.0", "2.0.0"])
def test_ranges_come_back_as_the_same_scales(version, encodings, conv_model, tmp_path):
    entries = encodings["activation_encodings"]
    path = tmp_path / "given.encodings"
    path.write_text(json.dumps({"version": version} | in_version(version, entries)))

    plan = checks.quantize(conv_model, ranges=path, target="qnn", input_shape="1x3x16x16", no_verify=True).plan

    for entry in entries:
        quantizer = plan.quantizer_at(entry["name"])
        assert (quantizer.scales[0], -quantizer.zero_points[0]) == pytest.approx(
            (*entry["scale"], *entry["offset"]), rel=1e-6
        )


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"name": "image", "scale": [1]}, "incomplete"),
        ({"name": "image", "scale": [0], "offset": [0], "bw": 8}, "out of range"),
    ],
)
def test_damaged_encodings_are_refused(entry, words, command, conv_model, tmp_path):
    (tmp_path / "bad.encodings").write_text(json.dumps({"activation_encodings": [entry]}))

    message = command.error("quantize", conv_model, "--ranges", "bad.encodings")

    assert "bad.encodings" in message and words in message


@pytest.mark.skipif(not AIMET, reason="scripts/test-toolkits runs this")
def test_aimet_reads_them_back_to_the_same_scales(encodings, conv_model, tmp_path):
    program = (
        "import torch, aimet_onnx, onnx, sys; onnx.save(aimet_onnx.encodings_to_onnx_qdq(*sys.argv[1:]), 'q.onnx')"
    )
    subprocess.run([AIMET, "-c", program, conv_model, "calibration.encodings"], cwd=tmp_path, check=True)

    model = onnx.load(tmp_path / "q.onnx")
    constants, nodes = checks.constants_of(model), checks.nodes_of(model, "QuantizeLinear")
    found = sorted(tuple(np.ravel(constants[node.input[1]])) for node in nodes)
    entries = encodings["activation_encodings"] + encodings["param_encodings"]
    assert found == sorted(tuple(np.float32(each["scale"])) for each in entries)
    assert checks.worst_db(builders.conv_net(), model, builders.samples(builders.conv_net(), 12), literal=True) > 30
