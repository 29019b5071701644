"""`octile.compat.install()` and `python -m octile.compat`, each in a process of its own."""

import os
import subprocess
import sys

import builders
import onnx
import pytest

import octile
import octile.compat

QUIET = {"CI": "true", "NNCF_CI": "true"}  # or OpenVINO and NNCF report their use over the network
CALLER = """
import sys
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.onnx_model import ONNXModel

def main():
    quantize_dynamic("net.onnx", sys.argv[1], weight_type=QuantType.QInt8)

if __name__ == "__main__":
    main()
"""
INSTALL = "import octile.compat; octile.compat.install({})"


@pytest.fixture
def python(tmp_path):
    builders.save(builders.mlp(), tmp_path / "net.onnx")
    (tmp_path / "caller.py").write_text(CALLER)

    def run(*words, code=0):
        done = subprocess.run(
            [sys.executable, *words], cwd=tmp_path, env=os.environ | QUIET, capture_output=True, text=True
        )
        assert done.returncode == code, done.stderr
        return done

    return run


def is_octiles(path):
    return "octile.decisions" in [each.key for each in onnx.load(path).metadata_props]


@pytest.mark.parametrize(
    ("words", "switched"),
    [
        (["-c", f"{INSTALL.format('')}; import caller; caller.main()"], True),
        (["-c", f"import caller; {INSTALL.format('')}; octile.compat.install(); caller.main()"], True),
        (["-c", f"{INSTALL.format(repr('nncf'))}; import caller; caller.main()"], False),
        (["-m", "octile.compat", "caller.py"], True),
        (["-m", "octile.compat", "-m", "caller"], True),
    ],
)
def test_a_caller_is_switched_before_or_after_its_import(python, tmp_path, words, switched):
    python(*words, "out.onnx")
    assert is_octiles(tmp_path / "out.onnx") == switched


def test_every_listed_name_is_replaced_where_the_real_module_has_it(python):
    pytest.importorskip("onnx_ir")
    script = """
import importlib, importlib.util, octile.compat
from octile.compat._install import _REPLACED
from octile.compat.onnxruntime import qdq_loss_debug
octile.compat.install()
for name, (_, calls) in _REPLACED.items():
    if importlib.util.find_spec(name):
        print(*(getattr(importlib.import_module(name), call).__module__ for call in calls.split()))
"""
    modules = python("-c", script).stdout.split()
    assert len(modules) > 20 and all(each.startswith("octile.compat.") for each in modules)


@pytest.mark.parametrize("installed", [True, False])
def test_nncf_is_served_whether_it_is_installed_or_not(python, tmp_path, installed):
    hide = """
import importlib.machinery
find = importlib.machinery.PathFinder.find_spec
importlib.machinery.PathFinder.find_spec = lambda name, *more: None if name == "nncf" else find(name, *more)
"""
    script = f"""{"" if installed else hide}
{INSTALL.format("")}
import nncf, onnx
from nncf.onnx.quantization.backend_parameters import BackendParameters
from nncf.quantization.advanced_parameters import AdvancedCompressionParameters
parameters = AdvancedCompressionParameters(backend_params={{BackendParameters.EXTERNAL_DATA_DIR: "."}})
onnx.save(nncf.compress_weights(onnx.load("net.onnx"), advanced_parameters=parameters), "out.onnx")
assert issubclass(nncf.ValidationError, octile.InputError)
print(nncf.Dataset.__module__)
"""
    assert python("-c", script).stdout.splitlines()[-1].startswith("nncf." if installed else "octile.")
    assert is_octiles(tmp_path / "out.onnx")


def test_mistakes_are_named(python):
    with pytest.raises(octile.InputError, match="'nncf'.*not 'optimum'"):
        octile.compat.install("optimum")
    assert "'absent.py' is neither a file nor a command" in python("-m", "octile.compat", "absent.py", code=1).stderr
