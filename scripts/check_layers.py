"""Fails if a file under src/ includes a header from a folder that its own may not build on."""

import re
import sys
from pathlib import Path

# Each folder may include from the folders that it names, and from all that those may include.
BUILDS_ON = {
    "base": [],
    "kernels": [],
    "graph": ["base"],
    "format": ["graph", "kernels"],
    "io": ["graph"],
    "targets": ["graph"],
    "data": ["io", "kernels"],
    "runtime": ["io"],
    "judge": ["data"],
    "feed": ["data", "runtime"],
    "folder": ["feed"],
    "prepare": ["runtime", "data"],
    "rewrite": ["prepare", "format"],
    "plan": ["targets", "format", "io"],
    "calibrate": ["plan", "rewrite"],
    "emit": ["plan"],
    "backends": ["emit", "calibrate"],
    "verify": ["backends", "judge", "feed"],
    "refine": ["backends", "judge"],
    "report": ["verify"],
    "options": ["refine", "feed"],
    "api": ["options", "report", "folder"],
}

# These may also include from a back end's own folder: the list of back ends, the base class, which simulates on ONNX
# Runtime, and nncase's own public interface.
ENTRANCES = {"backends/list.cc", "backends/backend.cc", "api/nncase.cc"}


def reach(folder: str) -> set[str]:
    return {folder}.union(*map(reach, BUILDS_ON[folder]))


def faults(source: Path) -> list[str]:
    found = []
    for path in sorted([*source.rglob("*.h"), *source.rglob("*.cc")]):
        name = path.relative_to(source)
        if name.parts[0] not in BUILDS_ON:
            found.append(f"src/{name}: give the folder a line in {Path(__file__).name}")
            continue
        for header in re.findall(r'^#include "(\w+/[^"]+)"', path.read_text("utf-8"), re.MULTILINE):
            folder, *below = Path(header).parent.parts
            private = folder == "backends" and below and name.parts[:2] != (folder, below[0])
            if (private and name.as_posix() not in ENTRANCES) or folder not in reach(name.parts[0]) | {"octile"}:
                found.append(f"src/{name}: may not include {header}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1] if len(sys.argv) > 1 else "src"))) or None)
