"""The exchange with backends/compiler.cc, through the folder that is the script's argument.

request.json has `chip`. Unless it only probes, it also has the inputs' `shapes` and `feeds` to simulate, and the model
is model.onnx. answer.json grows stage by stage, so that a crash leaves what was reached: `missing`, or else `compiler`
and `chip`; then `on_cpu` once the model is built; then `outputs`. A stage that fails adds `refusal`.
"""

import importlib
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

MODEL = "model.onnx"
Feed = dict[str, Any]


class Compiler(Protocol):
    title: str
    chip: str

    def choose(self, chip: str) -> None:
        """An empty name is the usual chip."""

    def build(self, shapes: dict[str, list[int]]) -> list[str]:
        """Returns the nodes that were left to the CPU."""

    def run(self, feed: Feed) -> list[Any]: ...


def read_feed(entries: list[dict[str, Any]]) -> Feed:
    # A compiler may bring a C++ library that must load before NumPy's.
    numpy = importlib.import_module("numpy")
    return {each["name"]: numpy.fromfile(each["file"], each["type"]).reshape(each["shape"]) for each in entries}


def write_outputs(index: int, arrays: list[Any]) -> list[dict[str, Any]]:
    entries = []
    for place, array in enumerate(arrays):
        entries.append({"file": f"output{index}_{place}", "type": array.dtype.name, "shape": array.shape})
        array.tofile(entries[-1]["file"])
    return entries


def serve(load: Callable[[], Compiler]) -> None:
    # Compilers leave files where they run.
    os.chdir(sys.argv[1])
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    request = json.loads(Path("request.json").read_bytes())
    answer: dict[str, Any] = {}

    def say(**facts: object) -> None:
        answer.update(facts)
        Path("answer.part").write_text(json.dumps(answer))
        Path("answer.part").replace("answer.json")

    try:
        compiler = load()
    except (ImportError, OSError) as error:
        say(missing=str(error))
        return
    say(compiler=compiler.title)
    try:
        compiler.choose(request["chip"])
        say(chip=compiler.chip)
        if "feeds" in request:
            say(on_cpu=compiler.build(request["shapes"]))
            feeds = enumerate(request["feeds"])
            say(outputs=[write_outputs(index, compiler.run(read_feed(feed))) for index, feed in feeds])
    except Exception as error:  # the compilers' errors have no narrower base in common
        lines = str(error).strip().splitlines() or [type(error).__name__]
        say(refusal=" ".join(lines[-1:] if lines[0].startswith("Traceback") else lines)[:600])
