"""The `octile` console script, which hands over to the native command.

It runs before every command, so it imports only what the interpreter has already loaded.
"""

import os
import sys

_RUNTIMES = (("onnxruntime", "capi"), ("openvino", "libs"))
_VARIABLES = {"onnxruntime": "OCTILE_ORT_DIR", "openvino": "OCTILE_OPENVINO_DIR"}


def _find_in_package(package: str, *parts: str) -> str | None:
    """A file or folder of an installed package, found without importing the package."""
    for finder in sys.meta_path:
        spec = finder.find_spec(package, None) if hasattr(finder, "find_spec") else None
        for folder in (spec.submodule_search_locations or ()) if spec else ():
            path = os.path.join(folder, *parts)
            if os.path.exists(path):
                return os.path.abspath(path)
    return None


def runtime_folders() -> dict[str, str]:
    """Where the installed runtimes' wheels keep their shared libraries."""
    return {name: path for name, folder in _RUNTIMES if (path := _find_in_package(name, folder))}


def _set_default(variable: str, value: str) -> None:
    if value and not os.environ.get(variable):
        os.environ[variable] = value


def set_defaults() -> None:
    """Names this interpreter for child processes, and keeps ONNX Runtime's telemetry from starting as it loads."""
    _set_default("OCTILE_PYTHON", sys.executable)
    _set_default("ORT_DISABLE_TELEMETRY", "1")


def _run_and_wait(command: list[str]) -> int:
    """Windows cannot replace a process. The console sends Ctrl-C to the child too, which decides how to end."""
    import signal
    import subprocess

    for name in ("SIGINT", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: None)
    return subprocess.call(command)


def main() -> int:
    program = _find_in_package("octile", "bin", "octile.exe" if os.name == "nt" else "octile")
    if program is None:
        print("octile: error: the package's native command is missing; install octile again", file=sys.stderr)
        return 1
    for name, folder in runtime_folders().items():
        _set_default(_VARIABLES[name], folder)
    set_defaults()
    command = [program, *sys.argv[1:]]
    if os.name == "nt":
        return _run_and_wait(command)
    os.execv(program, command)
