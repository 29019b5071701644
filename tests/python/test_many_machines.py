"""Calibration on executors, and on other execution providers."""

import functools
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import builders
import numpy as np
import onnxruntime
import pytest
from test_statistics import same

import octile

FEEDS = builders.samples(builders.conv_net(), 12)
STACK = np.concatenate([feed["image"] for feed in FEEDS])
# The CPU wheel's one other provider. It takes no standard operator and opens no connection.
OTHER = "AzureExecutionProvider"
needs_other = pytest.mark.skipif(OTHER not in onnxruntime.get_available_providers(), reason=f"there is no {OTHER}")


@pytest.mark.parametrize("samples", [None, 7])
@pytest.mark.parametrize("form", ["path", "list", "stack", "dict", "function"])
def test_shards_read_what_one_process_does(conv_model, conv_data, form, samples):
    data = {"path": conv_data, "list": FEEDS, "stack": STACK, "dict": {"image": STACK}, "function": FEEDS}[form]
    expected = octile.calibrate(conv_model, data, samples=samples, threads=1)
    if form == "function":
        data = lambda index, count: iter(FEEDS[index::count])  # noqa: E731
    steps = []
    with ThreadPoolExecutor(2) as pool:
        got = octile.calibrate(conv_model, data, executor=pool, samples=samples, threads=1, progress=steps.append)
    assert same(got, expected) and got.samples == (samples or 12)
    assert steps[-1].finished and steps[-1].unit == "shard"


def test_a_process_pool_passes_on_results_and_errors(conv_model, conv_data):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with pytest.warns(octile.OctileWarning, match="no provider 'absent'"):
            got = octile.calibrate(conv_model, conv_data, executor=pool, shards=2, provider="absent")
        with pytest.raises(octile.InputError, match="image"):
            octile.calibrate(conv_model, [np.zeros((1, 5), np.float32)], executor=pool)
    assert same(got, octile.calibrate(conv_model, conv_data))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (iter(FEEDS), {}, "cannot share"),
        ([], {}, "no samples"),
        (FEEDS, {"shards": 0}, "shards"),
        (FEEDS, {"samples": 0}, "samples"),
        (FEEDS, {"shard": (0, 2)}, "leave out shard"),
        (FEEDS, {"checkpoint": "file"}, "checkpoint"),
        (FEEDS, {"executor": "dask"}, "get_executor"),
        (FEEDS, {"executor": None, "shards": 2}, "no effect"),
    ],
)
def test_bad_usage_is_named(conv_model, data, options, message):
    with ThreadPoolExecutor(1) as pool, pytest.raises(octile.InputError, match=message):
        octile.calibrate(conv_model, data, **{"executor": pool} | options)


def test_a_killed_dask_worker_changes_nothing(conv_model, tmp_path):
    distributed = pytest.importorskip("distributed")

    def read(stack, marker, index, count):
        for place, image in enumerate(stack[index::count]):
            if (index, place) == (1, 2) and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
            yield image[None]

    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path, **loopback) as cluster,
        distributed.Client(cluster) as client,
    ):
        data = functools.partial(read, STACK, tmp_path / "killed")
        got = octile.calibrate(conv_model, data, executor=client.get_executor(), shards=3, threads=1)
    assert (tmp_path / "killed").exists()
    assert got.counts()["image"].finite == STACK.size
    assert same(got, octile.calibrate(conv_model, STACK, threads=1))


def test_a_missing_provider_warns_and_uses_the_cpu(command, conv_model, conv_data, tmp_path):
    warning = command("calibrate", conv_model, "--data", conv_data, "--provider", "absent").stderr
    assert "no provider 'absent'" in warning and "CPUExecutionProvider" in warning
    assert same(octile.Statistics.load(tmp_path / "net.stats"), octile.calibrate(conv_model, conv_data, provider="cpu"))


@needs_other
def test_the_first_provider_that_loads_is_used(command, conv_model, conv_data):
    def warnings(providers):
        return command("calibrate", conv_model, "--data", conv_data, "--provider", providers).stderr

    assert warnings("absent, azure, azure.mode=a").count("warning") == 1
    assert "no provider 'absent', so 'azure' is tried" in warnings("['absent', 'azure']")
    # The runtime refuses an option of over 8192 characters, as it does a provider whose libraries are missing.
    assert "'azure' does not load, so 'cpu' is tried" in warnings(f"azure,key={'x' * 9000},cpu")
    assert "NAME[,KEY=VALUE]" in command.error("calibrate", conv_model, "--data", conv_data, "--provider", "key=1")


@needs_other
def test_another_provider_runs_in_a_child_process(conv_model, conv_data):
    steps = []
    expected = octile.calibrate(conv_model, FEEDS)
    assert same(octile.calibrate(conv_model, iter(FEEDS), provider=OTHER, progress=steps.append), expected)
    assert any(step.stage == "Calibrating" for step in steps)
    assert same(octile.calibrate(conv_model, conv_data, provider="azure"), expected)
    with pytest.raises(octile.InputError, match="image"):
        octile.calibrate(conv_model, [np.zeros((1, 5), np.float32)], provider=OTHER)
    with pytest.raises(ZeroDivisionError):
        octile.calibrate(conv_model, (feed if index < 3 else 1 / 0 for index, feed in enumerate(FEEDS)), provider=OTHER)
    with pytest.raises(octile.InputError, match=r"octile\.calibrate"):
        octile.quantize(conv_model, FEEDS, provider=OTHER)
