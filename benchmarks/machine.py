"""The machine and the software that figures come from."""

import hashlib
import importlib.metadata
import importlib.util
import platform
import re
import shutil
import subprocess
from pathlib import Path

import psutil

_FEATURES = {"avx2": "AVX2", "avx512f": "AVX-512", "avx_vnni": "VNNI", "avx512_vnni": "VNNI", "amx_int8": "AMX"}
_PEERS = {"onnxruntime": "ONNX Runtime", "nncf": "NNCF", "openvino": "OpenVINO"}


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    features = list(dict.fromkeys(title for flag, title in _FEATURES.items() if re.search(rf"\b{flag}\b", text)))
    if features and "VNNI" not in features:
        features.append("no VNNI")
    return f"{name[1] if name else platform.machine()} ({', '.join(features) or platform.system()})"


def _libraries(command: Path) -> list[Path]:
    """The package's command is a script, which starts the program inside the package."""
    if command.read_bytes().startswith(b"#!"):
        package = importlib.util.find_spec("octile")
        folders = (package and package.submodule_search_locations) or []
        return sorted(file for folder in folders for file in Path(folder).rglob("liboctile*"))
    if not shutil.which("ldd"):
        return []
    linked = subprocess.run(["ldd", command], capture_output=True, text=True).stdout
    return [Path(path) for path in re.findall(r"liboctile\S* => (/.*) \(", linked)]


def _build(command: Path) -> str:
    """The version alone does not tell one day's build from the next."""
    digest = hashlib.sha256()
    for file in (command, *_libraries(command)):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def describe(octile: str) -> dict[str, str]:
    own = subprocess.run([octile, "--version"], capture_output=True, text=True, check=True).stdout.strip()
    packages = {each.name: each.version for each in importlib.metadata.distributions()}
    peers = [f"{title} {packages[name]}" for name, title in _PEERS.items() if name in packages]
    memory = psutil.virtual_memory().total / 2**30
    return {
        "machine": f"{psutil.cpu_count()} cores of {_processor()}, with {memory:.0f} GiB",
        "versions": ", ".join([own, *peers]),
        "build": _build(Path(octile)),
    }
