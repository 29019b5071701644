"""`octile.quantize` and `octile.dry_run`: models, options, results and errors."""

import gc
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import builders
import numpy as np
import onnx
import pytest

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")

QUICK = {"effort": "quick", "quantize_all": True, "no_verify": True}
MODEL = builders.conv_net()
FEEDS = builders.samples(MODEL, 12)


def float_layers(**options):
    nodes = octile.dry_run(MODEL, quantize_all=True, **options).nodes
    return [node.name for node in nodes if node.op == "Conv" and node.precision == "float"]


def test_the_result_is_the_commands(command, conv_model, conv_data, tmp_path):
    result = octile.quantize(conv_model, conv_data, effort="quick", quantize_all=True)
    result.save(tmp_path / "python.onnx")
    report = command.json("quantize", conv_model, "--data", conv_data, "--effort", "quick", "--quantize-all")

    assert (tmp_path / "python.onnx").read_bytes() == (tmp_path / report.pop("output")).read_bytes()
    assert result.to_onnx() == onnx.load(tmp_path / "python.onnx")
    assert result.report.to_dict().keys() == report.keys()
    assert all(hasattr(result.report, key) for key in report)
    assert result.report.verification.outputs[0].sqnr_db == result.report.sqnr_db == pytest.approx(report["sqnr_db"])
    assert result.report.layers.integer == 3
    assert "3 integer, 0 float" in str(result.report)


def test_takes_a_model_in_any_form(conv_model):
    forms = [conv_model, str(conv_model), MODEL, MODEL.SerializeToString(), bytearray(MODEL.SerializeToString())]
    graphs = [octile.quantize(form, FEEDS, **QUICK).to_onnx().graph for form in forms]
    assert all(graph == graphs[0] for graph in graphs)


def test_the_plan_outlives_its_result():
    plan = octile.quantize(MODEL, FEEDS, method="minmax", exclude="conv2", **QUICK).plan
    gc.collect()
    quantizer = plan.quantizer_at("image")
    images = np.stack([feed["image"] for feed in FEEDS])

    (site,) = quantizer.sites
    assert isinstance(site, octile.Site)
    assert (site.value, site.readers, site.quantizer) == ("image", [("conv0", 0)], quantizer)
    assert site in plan.sites
    assert quantizer in set(plan.quantizers)
    assert (quantizer.kind, quantizer.type) == ("activation", "uint8")
    assert quantizer.scales == pytest.approx([np.ptp(images) / 255], rel=0.01)
    assert (plan.decision_of("conv2").precision, plan.decision_of("conv2").cause) == ("float", "excluded")
    assert plan.quantizer_at("absent") is None
    assert "'image'" in repr(site)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"exclude": None, "target": None}, []),
        ({"exclude": "conv1"}, ["conv1"]),
        ({"exclude": {"conv0", octile.Regex("conv[2-9]")}}, ["conv0", "conv2"]),
        ({"exclude": octile.Glob("*v0"), "exclude_glob": "*v1"}, ["conv0", "conv1"]),
        ({"exclude": octile.OpType("Conv")}, ["conv0", "conv1", "conv2"]),
        ({"exclude": octile.Between("conv1", "conv2")}, ["conv1", "conv2"]),
        ({"exclude": [octile.Between({"conv0", "relu0"}, ["conv1"])]}, ["conv0", "conv1"]),
        ({"exclude_between": "conv0:relu0"}, ["conv0"]),
        ({"exclude_between": [octile.Between("relu1", "conv2")]}, ["conv2"]),
        ({"include": octile.Between("conv0", "relu1")}, ["conv2"]),
        ({"overrides": [octile.Override(["conv0", octile.Glob("*v2")], precision="float")]}, ["conv0", "conv2"]),
        ({"overrides": "conv1,precision=float"}, ["conv1"]),
    ],
)
def test_scopes(options, expected):
    assert float_layers(**options) == expected


def test_keywords_win_over_a_config_file(tmp_path):
    config = tmp_path / "octile.json"
    config.write_text('{"exclude": "conv0", "exclude_glob": "*v1"}')
    assert float_layers(config=config, exclude="conv2") == ["conv1", "conv2"]


def test_numbers_may_come_from_numpy():
    assert octile.quantize(MODEL, FEEDS, samples=np.int64(5), max_memory=4e9, **QUICK).report.samples == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"exlude": "conv0"}, "did you mean 'exclude'"),
        ({"exclude": "conv7"}, "conv7"),
        ({"exclude": [3]}, "exclude: expected names"),
        ({"include": []}, "nothing would be quantized"),
        ({"threads": 1.5}, "threads: expected a whole number"),
        ({"threads": object()}, "threads: cannot take"),
        ({"quantize_all": "maybe"}, "true or false"),
        ({"metric": 3, "max_drop": 1}, "expected a function"),
        ({"progress": "yes"}, "progress must be"),
        ({"model": 3}, "must be a path, bytes or an onnx.ModelProto"),
        ({"model": "absent.onnx"}, "absent.onnx"),
    ],
)
def test_bad_arguments_are_value_errors(arguments, message):
    with pytest.raises(octile.InputError, match=message) as caught:
        octile.quantize(**({"model": MODEL, "data": FEEDS} | arguments))
    assert isinstance(caught.value, ValueError)
    assert isinstance(caught.value, octile.OctileError)


def test_an_unmet_need_is_a_limit_error():
    with pytest.raises(octile.LimitError):
        octile.quantize(MODEL, FEEDS, max_memory="1kB")


def test_the_metric_scores_files_on_the_calling_thread():
    threads = set()

    def metric(path):
        threads.add(threading.get_ident())
        return min(builders.sqnr(MODEL, path, FEEDS[:2]), np.float32(20))

    assert octile.quantize(MODEL, FEEDS, metric=metric, max_drop=0.5).report.sqnr_db > 19
    assert threads == {threading.get_ident()}


def test_a_metrics_failure_comes_back():
    with pytest.raises(ZeroDivisionError):
        octile.quantize(MODEL, FEEDS, metric=lambda path: 1 / 0, max_drop=0.5)
    with pytest.raises(octile.InputError, match="finite number, not None"):
        octile.quantize(MODEL, FEEDS, metric=lambda path: None, max_drop=0.5)


def test_warnings_point_at_the_caller(conv_data):
    (conv_data / "broken.npz").write_text("not an archive")
    with pytest.warns(octile.OctileWarning, match="broken.npz") as caught:
        report = octile.quantize(MODEL, conv_data, **QUICK).report
    assert caught[0].filename == __file__
    assert [str(warning.message) for warning in caught] == report.warnings

    with warnings.catch_warnings(), pytest.raises(octile.OctileWarning):
        warnings.simplefilter("error")
        octile.quantize(MODEL, conv_data, **QUICK)


def test_progress_goes_to_a_function_and_not_to_a_pipe(capfd):
    steps = []
    octile.quantize(MODEL, FEEDS, progress=steps.append, **QUICK)
    octile.quantize(MODEL, FEEDS, **QUICK)
    assert octile.Progress("Calibrating", "sample", 12, 12, True) in steps
    assert capfd.readouterr() == ("", "")


def test_calls_may_run_side_by_side():
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda _: octile.quantize(MODEL, iter(FEEDS), **QUICK).to_bytes(), range(3))
        assert len(set(results)) == 1


def test_finds_the_runtime_without_importing_it(conv_model, conv_data):
    script = (
        "import os, sys, octile\n"
        "octile.quantize(*sys.argv[1:], effort='quick')\n"
        "assert not {'onnx', 'onnxruntime', 'openvino', 'tqdm'} & set(sys.modules)\n"
        "assert os.environ['OCTILE_PYTHON'] == sys.executable"
    )
    bare = {name: value for name, value in os.environ.items() if not name.startswith("OCTILE_")}
    subprocess.run([sys.executable, "-c", script, conv_model, conv_data], env=bare, check=True)

    output = conv_model.with_name("launched.onnx")
    words = ["quantize", conv_model, "--data", conv_data, "--effort", "quick", "-o", output]
    subprocess.run([sys.executable, "-m", "octile", *words], env=bare, check=True)
    assert output.exists()
