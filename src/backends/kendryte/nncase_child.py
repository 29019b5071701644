"""Drives nncase, in its own interpreter: nncase_child.py ACTION FOLDER.

The folder holds request.json, model.onnx or model.kmodel, and input0, input1, ..., each the raw bytes of one input
for all samples. The answer is answer.json, beside model.kmodel or output0, output1, ...
"""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]
UNUSABLE_INSTALLATION = 3
SURVEYED_SCHEME = Path("survey/QuantScheme.json")


class UnusableError(Exception):
    pass


def installed_version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        raise UnusableError(f"it has no {package}") from None


def prepare_environment_for_2x() -> None:
    """nncase looks for .NET through DOTNET_ROOT, and for its simulator on PATH."""
    roots = [Path(sys.prefix, "lib/dotnet"), Path(sys.prefix, "dotnet"), Path(sys.base_prefix, "lib/dotnet")]
    if dotnet := shutil.which("dotnet"):
        roots.append(Path(dotnet).resolve().parent)
    if found := [root for root in roots if any(root.glob("shared/Microsoft.NETCore.App/7.*"))]:
        os.environ["DOTNET_ROOT"] = str(found[0])
    spec = importlib.util.find_spec("_nncase")
    if spec and spec.origin:
        os.environ["PATH"] = os.pathsep.join([str(Path(spec.origin).parent), os.environ.get("PATH", os.defpath)])
    os.environ.setdefault("SOLVE_MAX_TIME", "5")  # seconds for each tiling search, which can otherwise take minutes
    os.environ.setdefault("DOTNET_EnableDiagnostics", "0")  # its sockets would be left behind by a kill
    os.environ.setdefault("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")  # numbers are parsed by the locale


def import_nncase(chip: str) -> Any:
    version = installed_version("nncase")
    major, minor = (int(part) for part in re.findall(r"\d+", version)[:2])
    if not (major == 1 and minor >= 7 if chip == "k210" else major == 2):
        raise UnusableError(f"it has nncase {version}")
    if major == 2:
        installed_version("nncase-kpu")
        prepare_environment_for_2x()
    try:
        importlib.import_module("numpy")
        return importlib.import_module("nncase")
    except (ImportError, RuntimeError) as error:
        raise UnusableError(f"its nncase {version} does not load: {error}") from None


def read_feeds(request: Json) -> list[Any]:
    """For each input, an array with the samples along a new first axis."""
    numpy = importlib.import_module("numpy")
    return [
        numpy.fromfile(f"input{index}", form["type"]).reshape(request["samples"], *form["shape"])
        for index, form in enumerate(request["inputs"])
    ]


def start_compiler(nncase: Any, request: Json, **fields: Any) -> Any:
    options = nncase.CompileOptions()
    options.target = request["chip"]
    if request["preprocess"]:
        fields.update(request["preprocess"], preprocess=True)
    for name, value in fields.items():
        setattr(options, name, value)
    compiler = nncase.Compiler(options)
    compiler.import_onnx(Path("model.onnx").read_bytes(), nncase.ImportOptions())
    return compiler


def finish(compiler: Any, quantization: Any) -> None:
    compiler.use_ptq(quantization)
    compiler.compile()
    Path("model.kmodel").write_bytes(compiler.gencode_tobytes())


def compile_1x(nncase: Any, request: Json) -> Json:
    fields = {name: request[name] for name in ("quant_type", "w_quant_type", "dump_ir", "dump_quant_error")}
    # The listing is the only record of what went to the KPU.
    compiler = start_compiler(nncase, request, dump_dir="dump", dump_asm=True, **fields)
    quantization = nncase.PTQTensorOptions()
    quantization.calibrate_method = "no_clip"
    quantization.samples_count = request["samples"]
    data = b"".join(stack.tobytes() for stack in read_feeds(request))
    quantization.set_tensor_data(data)
    finish(compiler, quantization)
    listing = "".join(path.read_text(errors="replace") for path in Path("dump/k210").glob("*/runtime_ops.txt"))
    summary = "".join(path.read_text() for path in Path("dump").glob("kmodel_info.txt"))
    total = re.search(r"TOTAL.*\((\d+) B\)", summary)
    return {
        "kpu_operations": re.findall(r"^\[KPUConv2D\] (.*)$", listing, re.MULTILINE),
        "memory": int(total[1]) if total else 0,
    }


def quantization_2x(nncase: Any, request: Json) -> Any:
    quantization = nncase.PTQTensorOptions()
    quantization.calibrate_method = "NoClip"
    quantization.quant_type = request["quant_type"]
    quantization.w_quant_type = request["w_quant_type"]
    quantization.samples_count = request["samples"]
    quantization.set_tensor_data([[sample.copy() for sample in stack] for stack in read_feeds(request)])
    return quantization


def survey(nncase: Any, request: Json) -> Json:
    """Has nncase calibrate by itself and export its scheme, which names every tensor that needs a range."""
    compiler = start_compiler(nncase, request, dump_dir=str(SURVEYED_SCHEME.parent), dump_ir=True, dump_asm=False)
    quantization = quantization_2x(nncase, request)
    quantization.export_quant_scheme = quantization.export_weight_range_by_channel = True
    compiler.use_ptq(quantization)
    compiler.compile()
    return {}


def read_surveyed_scheme() -> Json | None:
    try:
        scheme: Json = json.loads(SURVEYED_SCHEME.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return None
    return scheme


def surveyed_scheme() -> Json:
    """The scheme is exported early, so the survey runs in a process that can be ended before the slow passes."""
    if scheme := read_surveyed_scheme():
        return scheme
    with subprocess.Popen([sys.executable, "-u", __file__, "survey", "."]) as process:
        while process.poll() is None and not read_surveyed_scheme():
            time.sleep(0.1)
        process.kill()
    if scheme := read_surveyed_scheme():
        return scheme
    if process.returncode < 0:
        print(f"(its calibration was ended by signal {-process.returncode})")
    elif process.returncode == 0:
        print("it found nothing to quantize")
    sys.exit(1)


def compile_2x(nncase: Any, request: Json) -> Json:
    scheme = surveyed_scheme()
    weights = [entry for entry in scheme["Outputs"] if entry["DataRangeMode"] == "by_channel"]
    others = [entry for entry in scheme["Outputs"] if entry["DataRangeMode"] != "by_channel"]
    ours = [entry for entry in others if entry["Name"] in request["ranges"]]
    for entry in ours:
        low, high = request["ranges"][entry["Name"]]
        entry["DataRange"] = [{"Min": low, "Max": high, "IsFull": False}]

    compiler = start_compiler(
        nncase, request, dump_dir="dump", dump_ir=request["dump_ir"], dump_asm=request["dump_asm"]
    )
    quantization = quantization_2x(nncase, request)
    quantization.dump_quant_error = request["dump_quant_error"]
    if ours:
        Path("scheme.json").write_text(json.dumps(scheme))
        quantization.quant_scheme = str(Path("scheme.json").resolve())
    finish(compiler, quantization)
    return {
        "quantized_weights": [entry["Name"] for entry in weights],
        "ranges_given": len(ours),
        "ranges_measured": len(others) - len(ours),
    }


def compile_model(nncase: Any, request: Json) -> Json:
    try:
        return (compile_1x if request["chip"] == "k210" else compile_2x)(nncase, request)
    finally:
        if request["dump_dir"] and Path("dump").exists():
            shutil.copytree("dump", request["dump_dir"], dirs_exist_ok=True)


def simulate(nncase: Any, request: Json) -> Json:
    numpy = importlib.import_module("numpy")
    kmodel = Path("model.kmodel").read_bytes()  # the simulator does not copy it
    simulator = nncase.Simulator()
    simulator.load_model(kmodel)
    stacks = read_feeds(request)
    if simulator.inputs_size != len(stacks):
        raise ValueError(f"the kmodel has {simulator.inputs_size} inputs, not {len(stacks)}")
    for sample in range(request["samples"]):
        feed = [numpy.ascontiguousarray(stack[sample]) for stack in stacks]
        for index, tensor in enumerate(feed):
            simulator.set_input_tensor(index, nncase.RuntimeTensor.from_numpy(tensor))
        simulator.run()
        for index, form in enumerate(request["outputs"]):
            output = simulator.get_output_tensor(index).to_numpy()
            with open(f"output{index}", "ab") as file:
                file.write(output.reshape(form["shape"]).astype(form["type"]).tobytes())
    return {}


def probe(nncase: Any, request: Json) -> Json:
    return {"version": installed_version("nncase")}


def main(action: str, folder: str) -> int:
    os.chdir(folder)  # nncase drops files where it runs
    request = json.loads(Path("request.json").read_text(encoding="utf-8"))
    actions = {"probe": probe, "survey": survey, "compile": compile_model, "simulate": simulate}
    try:
        answer = actions[action](import_nncase(request["chip"]), request)
    except UnusableError as error:
        print(error)
        return UNUSABLE_INSTALLATION
    except Exception as error:  # nncase's C++ exceptions arrive under many types
        print(error)
        return 1
    if action != "survey":
        Path("answer.json").write_text(json.dumps(answer))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
