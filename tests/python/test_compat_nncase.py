"""Scripts for nncase 2.x, under octile.compat.nncase and under nncase itself. test_kmodel.py has those for 1.x."""

import json
import os
import subprocess
from pathlib import Path

import builders
import numpy as np
import pytest
from example_runs import EXAMPLES, run_example, save_photos
from test_kmodel import SIMULATE, interpreter

import octile
from octile.compat import nncase

NET = builders.conv_net(layers=1, channels=8)
FRAMES = [feed["image"] for feed in builders.samples(NET, 3)]
# The example's photos are of one size, so it needs nothing of Pillow but reading, which nncase's Python lacks.
WITHOUT_PILLOW = {
    "from PIL import Image": "",
    "from octile.compat import nncase": "import nncase",
    "frame_of(path, arguments.side) for path in sorted(arguments.photos.iterdir())[:32]": "*np.load('frames.npy')",
}


def real_nncase(folder, *words):
    prefix = Path(interpreter("k230")).parents[1]
    (packages,) = {each.resolve() for each in prefix.glob("lib/python3*/site-packages")}
    variables = {"DOTNET_ROOT": str(prefix / "lib/dotnet"), "PATH": f"{packages}{os.pathsep}{os.environ['PATH']}"}
    variables |= {"SOLVE_MAX_TIME": "5", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
    command = [interpreter("k230"), *map(str, words)]
    return subprocess.check_output(command, cwd=folder, env=os.environ | variables, text=True)


def ready(data, count, model=NET, quantization=None, **fields):
    compiler = nncase.Compiler(nncase.CompileOptions(target="k230", **fields))
    compiler.import_onnx(model.SerializeToString(), options=nncase.ImportOptions())
    options = nncase.PTQTensorOptions(samples_count=count, **(quantization or {}))
    options.set_tensor_data(data)
    compiler.use_ptq(options)
    return compiler


@pytest.fixture
def handed_over(monkeypatch):
    """What `compile` gives the library, which is then not run."""

    class Stopped(Exception):
        pass

    def stop(model, samples, fields, options, observer):
        arrays = [{name: raw.view(dtype).reshape(shape) for name, dtype, shape, raw in each} for each in samples[0]]
        raise Stopped(arrays, fields, options)

    def compile_with(compiler):
        monkeypatch.setattr("octile._core.nncase.quantize", stop)
        with pytest.raises(Stopped) as stopped:
            compiler.compile()
        return stopped.value.args

    return compile_with


def test_the_example_gives_what_nncase_gives(tmp_path):
    pixels = save_photos(tmp_path / "photos", 4)
    frames = pixels.transpose(0, 2, 3, 1)[:, None]
    np.save(tmp_path / "frames.npy", np.ascontiguousarray(frames))
    np.savez(tmp_path / "feed.npz", np.ascontiguousarray(frames[0]))
    model = builders.conv_net(layers=1, channels=8)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = 1
    given = [builders.save(model, tmp_path / "net.onnx"), tmp_path / "photos"]
    environment = os.environ | {"OCTILE_NNCASE_PYTHON": interpreter("k230")}
    run_example("nncase_k230.py", *given, tmp_path / "own.kmodel", "--side", 16, env=environment)
    script = (EXAMPLES / "nncase_k230.py").read_text()
    for ours, theirs in WITHOUT_PILLOW.items():
        script = script.replace(ours, theirs)
    real_nncase(tmp_path, "-c", script, *given, "real.kmodel")

    expected = builders.run(model, {"image": pixels[:1] / np.float32(255)})[0].transpose(0, 2, 3, 1)
    sqnr = {}
    for name in ("real", "own"):
        printed = real_nncase(tmp_path, "-c", SIMULATE, f"{name}.kmodel", "feed.npz")
        output = np.array(json.loads(printed.splitlines()[-1]))
        assert output.shape == expected.shape
        sqnr[name] = 10 * np.log10(np.sum(expected**2) / np.sum((expected - output) ** 2))
    print(sqnr)
    assert sqnr["own"] > max(sqnr["real"] - 1.5, 30)
    assert (tmp_path / "own.kmodel").stat().st_size <= 1.1 * (tmp_path / "real.kmodel").stat().st_size


def test_every_field_of_2x_is_here(tmp_path):
    script = "import json, nncase; print(json.dumps([vars(nncase.CompileOptions()), vars(nncase.PTQTensorOptions())]))"
    compiling, quantizing = json.loads(real_nncase(tmp_path, "-c", script).splitlines()[-1])
    del compiling["target"], quantizing["cali_data"], quantizing["samples_count"]
    assert isinstance(ready([FRAMES], 3, quantization=quantizing, **compiling), nncase.Compiler)


@pytest.mark.parametrize(
    "data", [[FRAMES], [[each] for each in FRAMES], np.array([[each] for each in FRAMES]), np.stack(FRAMES).tobytes()]
)
def test_the_forms_of_samples(handed_over, data):
    samples, _, _ = handed_over(ready(data, 3))
    np.testing.assert_array_equal([each["image"] for each in samples], FRAMES)


def test_two_inputs_have_a_list_each(handed_over):
    builder = builders.Builder()
    model = builder.model(builder.node("Add", builder.input("a", [1, 2]), builder.input("b", [1, 2])))
    a, b = np.arange(12, dtype=np.float32).reshape(2, 3, 1, 2)
    samples, _, _ = handed_over(ready([list(a), list(b)], 3, model))
    np.testing.assert_array_equal([(each["a"], each["b"]) for each in samples], list(zip(a, b, strict=True)))


def test_the_fields_that_2x_moved_reach_the_library(handed_over):
    quantization = {"calibrate_method": "Kld", "w_quant_type": "int16", "dump_quant_error": True}
    _, fields, options = handed_over(ready([FRAMES], 3, quantization=quantization, input_layout="0,1,2,3"))
    assert (fields["quant_type"], fields["w_quant_type"], fields["dump_dir"]) == ("uint8", "int16", "tmp")
    assert options["method"] == "entropy"


def test_preprocessing_that_2x_ignores_gives_a_warning():
    with pytest.warns(octile.OctileWarning, match="swapRB = True.* ignored without preprocess"):
        ready([FRAMES], 3, swapRB=True, input_range=[0, 255])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 5}, "got 3 arrays, but samples_count is 5"),
        ({"data": [FRAMES, FRAMES[:2]]}, "lists of one length"),
        ({"data": [[each.astype(np.uint8) for each in FRAMES]]}, "sample 0 .* is uint8 .* takes float32"),
        ({"shape_bucket_enable": True}, "shape_bucket_enable"),
        ({"quantization": {"quant_scheme": "scheme.json"}}, "quant_scheme"),
        ({"quantization": {"finetune_weights_method": "UseSquant"}}, "finetune_weights_method"),
        ({"preprocess": True, "output_layout": "0,3,2,1"}, "output_layout"),
    ],
)
def test_mistakes_and_what_cannot_be_honoured(arguments, message):
    with pytest.raises(octile.InputError, match=message):
        ready(**{"data": [FRAMES], "count": 3} | arguments)
