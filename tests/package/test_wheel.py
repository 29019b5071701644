import os
import re
import sys
from pathlib import Path

import pytest

NEIGHBOURS = ["onnx", "onnxruntime", "openvino", "PIL.Image"]

# Every neighbour does real work after octile has, with the libraries that both of them carry.
WORK_SIDE_BY_SIDE = """
import importlib, os, sys
if sys.argv[1] == "global":
    sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
for name in sys.argv[2:]:
    importlib.import_module(name)
import octile, onnx, onnxruntime, openvino, PIL.Image
octile.quantize("model.onnx", "photos", preprocess="imagenet", effort="quick", quantize_all=True)
octile.quantize("model.onnx", "samples.npy", effort="quick", quantize_all=True).save("out.onnx")
onnx.checker.check_model("out.onnx", full_check=True)
onnxruntime.InferenceSession("out.onnx")
openvino.Core().read_model("out.onnx")
for name in os.listdir("photos"):
    PIL.Image.open("photos/" + name).load()
"""

CATCH_AND_COUNT = """
#include <octile/quantize.h>
#include <cstdio>
int main() {
  try {
    octile::set_runtime_folder("no such runtime", "");
  } catch (const std::exception&) {
    std::printf("caught, %d in flight", std::uncaught_exceptions());
  }
}
"""


def symbols(run, *libraries, which="--defined-only"):
    rows = (line.split() for line in run("nm", "--dynamic", "--portability", which, *libraries).splitlines())
    return {row[0] for row in rows if len(row) > 1 and row[1] != "A"}


def binaries(installed):
    return [installed / "bin/octile", *installed.rglob("*.so")]


def test_the_library_exports_only_the_public_interface(installed, run):
    exported = symbols(run, installed / "lib/liboctile.so")
    assert any(name.startswith("_ZN6octile8quantize") for name in exported)
    headers = set(re.findall(r"\w+", " ".join(path.read_text() for path in installed.glob("include/octile/*.h"))))
    for name in exported:
        match = re.match(r"_Z(?:T[VIS])?N[KRO]*6octile(?:(\d+)(.*)|[a-z]{2})", name)
        assert match, name
        assert match[1] is None or match[2][: int(match[1])] in headers, name


def test_bundled_libraries_have_private_names(installed, run):
    bundled = list(installed.glob("lib/octile-deps/*"))
    assert {"libonnx-octile.so", "libjpeg-octile.so", "libz-octile.so"} <= {path.name for path in bundled}
    public = {name for name in symbols(run, *bundled) if ".octile" not in name}
    assert not [name for name in public if re.search("onnx|protobuf|absl|hwy|fmt|jpeg|png|WebP|inflate", name)]


def test_nothing_else_is_loaded_but_the_systems_runtime(installed, run):
    for name, path in re.findall(r"(\S+) => (.+?)(?: \(0x|$)", run("ldd", *binaries(installed)), re.MULTILINE):
        system = re.match(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so", name)
        assert system or installed.resolve() in Path(path).resolve().parents, f"{name} => {path}"


def test_the_dependencies_need_no_newer_libstdcxx_than_gcc_12s(installed, run):
    if (installed / "lib/octile-deps/libstdc++-octile.so").exists():
        pytest.skip("this wheel brings its own libstdc++")
    versions = run("readelf", "--version-info", "--wide", *installed.glob("lib/octile-deps/*"))
    assert max(map(int, re.findall(r"GLIBCXX_3\.4\.(\d+)", versions))) <= 30
    assert max(map(int, re.findall(r"CXXABI_1\.3\.(\d+)", versions))) <= 13


def test_auditwheel_finds_a_manylinux_tag(run):
    if "OCTILE_WHEEL" not in os.environ:
        pytest.skip("needs OCTILE_WHEEL to name the wheel: run scripts/test")
    verdict = " ".join(run(sys.executable, "-m", "auditwheel", "show", os.environ["OCTILE_WHEEL"]).split())
    needed = re.search(r'is consistent with the following platform tag: "manylinux_2_(\d+)', verdict)
    assert needed, verdict
    if claimed := re.search(r"manylinux_2_(\d+)", Path(os.environ["OCTILE_WHEEL"]).name):
        assert int(needed[1]) <= int(claimed[1])


def test_an_error_caught_by_a_program_is_no_longer_in_flight(installed, run, tmp_path):
    """The library may throw it with another libstdc++ than the program catches it with."""
    (tmp_path / "catch.cc").write_text(CATCH_AND_COUNT)
    folders = [f"-I{installed}/include", f"-L{installed}/lib", f"-Wl,-rpath,{installed}/lib"]
    run("c++", "-std=c++20", "catch.cc", *folders, "-loctile", "-o", "catch")
    assert run("./catch") == "caught, 0 in flight"


@pytest.mark.parametrize("scope", ["local", "global"])
@pytest.mark.parametrize("order", [["octile", *NEIGHBOURS], [*NEIGHBOURS, "octile"]], ids=["first", "last"])
def test_it_shares_a_process_with_its_neighbours(installed, run, job, scope, order):
    run(sys.executable, "-c", WORK_SIDE_BY_SIDE, scope, *order)
    job()
