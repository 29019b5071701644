"""What can run away has a limit, and nothing starts that the user did not ask for."""

import os
import subprocess
import sys

import builders
import numpy as np
import onnx
import pytest

import octile

LOOPS = """
<ir_version: 8, opset_import: ["": 17]>
g (float[1, 64] x) => (float[1, 64] y) <int64 twice = {2}, bool go = {1}> {
    product = MatMul(x, w)
    [finite] a = Loop(twice, go, product) <body = b1 (int64 i, bool c, float[1, 64] s) => (bool d, float[1, 64] t) {
        d = Identity(c)
        t = Relu(s)
    }>
    [endless] y = Loop(, go, a) <body = b2 (int64 j, bool e, float[1, 64] u) => (bool f, float[1, 64] v) {
        f = Identity(e)
        v = BODY(u)
    }>
}
"""


def endless_model(folder, body="Tanh"):
    model = onnx.parser.parse_model(LOOPS.replace("BODY", body))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(64, dtype=np.float32), "w"))
    np.save(folder / "x.npy", np.random.default_rng(0).standard_normal((2, 64), np.float32))
    return builders.save(model, folder / "loop.onnx")


@pytest.mark.parametrize(
    "words",
    [
        "quantize loop.onnx --data x.npy",
        "quantize loop.onnx --mode dynamic",
        "quantize loop.onnx --mode weights4 --data x.npy",
        "calibrate loop.onnx --data x.npy",
        "table loop.onnx --data x.npy",
        "compare loop.onnx loop.onnx --data x.npy",
        "evaluate loop.onnx loop.onnx --data x.npy",
    ],
)
def test_an_endless_loop_is_named_and_ended(command, tmp_path, words):
    endless_model(tmp_path)
    warning, error = command(*words.split(), "--sample-timeout", 1, code=3).stderr.split("octile: error: ")
    assert "has taken over 0.25 s, probably in one of the Loops 'finite'" in warning
    assert "did not end within 1 s: it is stuck in 'endless'" in error


def test_a_loop_that_computes_nothing_ends_too(tmp_path):
    model = endless_model(tmp_path, "Identity")
    with pytest.raises(octile.LimitError, match="stuck in 'endless'"), pytest.warns(UserWarning, match="taken over"):
        octile.compare(model, model, tmp_path / "x.npy", sample_timeout=1)


def excluded(tmp_path, names, **rule):
    model = builders.save(builders.conv_net(names=names), tmp_path / "net.onnx")
    return octile.dry_run(model, **rule).to_dict()["rules"][0]["nodes"]


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        (r"^\/head\/\w{4}$", ["/head/conv"]),
        (r"^(?!/head)(?=.*\.1).*", ["block.1"]),
        (r"\u0062lock\x2e[[:digit:]]", ["block.1"]),
        (r"^/[^]*v$", ["/head/conv"]),
        (r"(a+)+$|block", ["block.1"]),
        (r"(a|aa)+b?!$", ["a" * 60 + "!"]),
    ],
)
def test_ecmascript_patterns_keep_their_meaning(tmp_path, pattern, matched):
    assert excluded(tmp_path, ["/head/conv", "block.1", "a" * 60 + "!"], exclude_regex=pattern) == matched


def test_a_pattern_that_runs_away_is_refused(tmp_path):
    with pytest.raises(octile.LimitError, match="over 100000 steps"):
        excluded(tmp_path, ["a" * 60 + "!", "b", "c"], exclude_regex=r"(a+)+\1$")


TELEMETRY = """
import ctypes, os, sys, octile
if len(sys.argv) > 1:
    del os.environ["ORT_DISABLE_TELEMETRY"]  # the library must not count on the package
    octile.quantize(sys.argv[1], mode="weights8")
getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p
print(getenv(b"ORT_DISABLE_TELEMETRY").decode())
"""


@pytest.mark.skipif(os.name != "posix", reason="reads the C library's environment")
def test_telemetry_is_off_unless_asked_for(conv_model):
    plain = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}

    def setting(*words, **variables):
        return subprocess.check_output([sys.executable, "-c", TELEMETRY, *words], env=plain | variables).strip()

    assert setting() == setting(conv_model) == b"1"
    assert setting(ORT_DISABLE_TELEMETRY="0") == b"0"  # with no model, so that no runtime loads
