"""From a float model to a kmodel, through real nncase: the command, and octile.compat.nncase."""

import json
import os
import subprocess

import builders
import numpy as np
import pytest
from example_runs import run_example, save_photos

import octile
from octile.compat import nncase

MEAN, STD = np.reshape([0.485, 0.456, 0.406], (3, 1, 1)), np.reshape([0.229, 0.224, 0.225], (3, 1, 1))

SIMULATE = """
import json, sys, nncase, numpy
kmodel = open(sys.argv[1], "rb").read()
simulator = nncase.Simulator()
simulator.load_model(kmodel)
feed = list(numpy.load(sys.argv[2]).values())
for index, array in enumerate(feed):
    simulator.set_input_tensor(index, nncase.RuntimeTensor.from_numpy(array))
simulator.run()
print(json.dumps(simulator.get_output_tensor(0).to_numpy().tolist()))
"""


def interpreter(chip):
    variable = f"OCTILE_TEST_NNCASE_{chip.upper()}"
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set; see scripts/setup-nncase")


@pytest.fixture
def simulated_sqnr(tmp_path):
    """Of a K210 kmodel that is given `arrays`, against the model on `feed`, without any code of octile's."""
    python = interpreter("k210")

    def compare(kmodel, arrays, model, feed):
        (tmp_path / "tried.kmodel").write_bytes(kmodel)
        np.savez(tmp_path / "feed.npz", *map(np.ascontiguousarray, arrays))
        printed = subprocess.check_output([python, "-c", SIMULATE, "tried.kmodel", "feed.npz"], cwd=tmp_path)
        expected = builders.run(model, {name: array.astype(np.float32) for name, array in feed.items()})[0]
        return 10 * np.log10(np.sum(expected**2) / np.sum((expected - json.loads(printed)) ** 2))

    return compare


def small_net():
    return builders.conv_net(layers=2, channels=8)


def compiler_for(model, data=None, count=0, method=None, python=None, **fields):
    compiler = nncase.Compiler(nncase.CompileOptions(**{"target": "k210", **fields}), nncase_python=python)
    compiler.import_onnx(model.SerializeToString(), nncase.ImportOptions())
    if data is not None:
        quantization = nncase.PTQTensorOptions()
        quantization.samples_count = count
        quantization.calibrate_method = method or quantization.calibrate_method
        quantization.set_tensor_data(data)
        compiler.use_ptq(quantization)
    return compiler


def compiled(model, stacks, **fields):
    data = b"".join(stack.tobytes() for stack in stacks)
    compiler = compiler_for(model, data, len(stacks[0]), python=interpreter("k210"), **fields)
    compiler.compile()
    return compiler


def test_one_command_makes_a_k210_kmodel_that_takes_pixels(command, tmp_path, simulated_sqnr):
    pixels = save_photos(tmp_path / "photos", 8)[:1]
    images = ["--scale", "1/255", "--mean", "0.485,0.456,0.406", "--std", "0.229,0.224,0.225"]
    target = ["--target", "k210", "--bake-preprocessing", "nchw", "--nncase-python", interpreter("k210")]
    path = builders.save(small_net(), tmp_path / "net.onnx")
    report = command.json("quantize", path, "--data", "photos", *images, *target)
    assert report["layers"]["integer"] == 2
    kmodel = (tmp_path / "net.kmodel").read_bytes()
    measured = simulated_sqnr(kmodel, [pixels], small_net(), {"image": (pixels / 255 - MEAN) / STD})
    assert measured > 28
    assert report["sqnr_db"] == pytest.approx(measured, abs=2)


def test_one_command_makes_a_k230_kmodel(command, conv_data, tmp_path):
    path = builders.save(builders.conv_net(layers=1, channels=8), tmp_path / "net.onnx")
    words = ["--target", "k230", "--nncase-python", interpreter("k230"), "--effort", "quick"]
    report = command.json("quantize", path, "--data", conv_data, "--samples", 2, *words)
    assert (report["layers"]["integer"], report["bytes"]) == (1, (tmp_path / "net.kmodel").stat().st_size)
    assert report["sqnr_db"] > 25


def test_outputs_are_not_clipped_whatever_the_method():
    builder = builders.Builder()
    hidden = builder.node("Relu", builder.conv(builder.input("image", [1, 3, 16, 16]), 3, 8))
    model = builder.model(builder.node("Flatten", builder.conv(hidden, 8, 8)))
    feeds = builders.samples(model, 8)
    options = {"target": "k210", "nncase_python": interpreter("k210"), "effort": "quick", "no_verify": True}
    whole = octile.quantize(model, feeds, **options).plan.ranges
    clipped = octile.quantize(model, feeds, method="percentile", percentile=95, **options).plan.ranges
    assert clipped["conv1_out"] == whole["conv1_out"]
    assert clipped["relu0_out"][1] < 0.8 * whole["relu0_out"][1]


def test_the_k210_example_with_preprocess(tmp_path, simulated_sqnr):
    pixels = save_photos(tmp_path / "photos", 8)[:1]
    words = [builders.save(small_net(), tmp_path / "net.onnx"), tmp_path / "photos", tmp_path / "out", "--side", 16]
    run_example("nncase_k210.py", *words, env={**os.environ, "OCTILE_NNCASE_PYTHON": interpreter("k210")})
    feed = {"image": (pixels / 255 - MEAN) / STD}
    assert simulated_sqnr((tmp_path / "out").read_bytes(), [pixels], small_net(), feed) > 28


def test_the_k210_example_without_preprocess_fails_at_once(tmp_path):
    error = run_example("nncase_k210.py", "unread.onnx", "unread", tmp_path / "out", "--no-preprocess", code=1)
    assert "input_type = 'uint8', mean = [0.485, 0.456, 0.406], std = " in error
    assert "without preprocess = True" in error


def test_every_preprocessing_field_is_honoured(simulated_sqnr):
    frames = np.random.default_rng(0).integers(0, 256, (8, 1, 12, 16, 3), np.uint8)
    fields = {"input_layout": "NHWC", "input_shape": [1, 12, 16, 3], "input_range": [-1, 1], "swapRB": True}
    mean, std = [0.1, 0.2, 0.3], [0.5, 1, 2]
    compiler = compiled(small_net(), [frames], preprocess=True, letterbox_value=0.5, mean=mean, std=std, **fields)
    planes = frames[0][..., ::-1].transpose(0, 3, 1, 2) / 127.5 - 1
    padded = np.pad(planes, [(0, 0), (0, 0), (2, 2), (0, 0)], constant_values=0.5)
    feed = {"image": (padded - np.reshape(mean, (3, 1, 1))) / np.reshape(std, (3, 1, 1))}
    assert simulated_sqnr(compiler.gencode_tobytes(), [frames[0]], small_net(), feed) > 25
    assert compiler.report.sqnr_db > 25


def test_float_samples_for_two_inputs_with_dumps(tmp_path, simulated_sqnr):
    builder = builders.Builder()
    left, right = (
        builder.conv(builder.input(name, [1, width, 8, 8]), width, 8) for name, width in (("a", 3), ("b", 2))
    )
    model = builder.model(builder.node("Add", left, right))
    random = np.random.default_rng(0)
    a, b = random.normal(0, 1, (6, 1, 3, 8, 8)).astype("f"), random.normal(0, 3, (6, 1, 2, 8, 8)).astype("f")
    compiler = compiled(model, [a, b], method="kld_m0", dump_dir=tmp_path / "dump", dump_ir=True, dump_asm=True)
    assert compiler.report.method == "kld_m0"
    assert simulated_sqnr(compiler.gencode_tobytes(), [a[5], b[5]], model, {"a": a[5], "b": b[5]}) > 18
    assert list((tmp_path / "dump").rglob("*.dot"))


def test_quant_type_reaches_nncase():
    stack = np.stack([feed["image"] for feed in builders.samples(small_net(), 4)])
    with pytest.raises(octile.InputError, match="quant_type 'int16' is not for the k210"):
        compiled(small_net(), [stack], quant_type="int16")
    assert compiled(small_net(), [stack], quant_type="int8").report.sqnr_db > 25


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"input_type": "uint8"}, "input_type = 'uint8' would be ignored without preprocess = True"),
        ({"std": [2, 2, 2]}, r"std = .* without preprocess = True"),
        ({"input_shape": [1, 3, 8, 8]}, "To letterbox, set preprocess = True"),
        ({"target": "k510"}, "target = 'k510'"),
        ({"output_type": "uint8"}, "output_type = 'uint8'"),
        ({"output_layout": "NHWC"}, "output_layout"),
        ({"preprocess": True, "input_type": "int8"}, "input_type = 'int8'"),
        ({"preprocess": True, "input_layout": "nhwc"}, "input_layout cannot be 'nhwc'"),
        ({"preprocess": True, "input_shape": [1, 16, 16, 3]}, "Check input_layout"),
        ({"preprocess": True, "input_range": [1, 0]}, "input_range"),
        ({"preprocess": True, "mean": [1, 2]}, "mean has 2 values"),
        ({"preprocess": True, "std": [0]}, "std must not be 0"),
        ({"data": bytes(2 * 768), "count": 2}, "got 1,536 bytes.* takes 6,144. For uint8 pixels, set preprocess"),
        ({"data": bytes(2 * 768), "count": 3, "preprocess": True}, "got 1,536 bytes.* takes 2,304"),
        ({"data": bytes(768)}, "samples_count"),
    ],
)
def test_mistakes_fail_before_compiling(fields, message):
    with pytest.raises(octile.InputError, match=message):
        compiler_for(small_net(), **fields)


def test_calls_out_of_order_and_unknown_names():
    with pytest.raises(octile.InputError, match="Call use_ptq first"):
        compiler_for(small_net()).compile()
    with pytest.raises(octile.InputError, match="Call compile first"):
        compiler_for(small_net()).gencode_tobytes()
    with pytest.raises(AttributeError, match="pre_process"):
        nncase.CompileOptions().pre_process = True
    with pytest.raises(AttributeError, match="use nncase itself"):
        nncase.Simulator()
