"""Installs liboctile with private copies of its dependencies (ELF only).

Usage: bundle.py BUILT_LIBRARY DEPENDENCY_FOLDER DESTINATION COMPILER

The copies get other file names, so that a libz.so.1 which the process already has is never taken instead. Their
symbols get other names too: the onnx wheel, for one, exports over a thousand of the same.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

FOLDER = "octile-deps"
SYSTEM_LIBRARIES = ("libc.so.6", "libm.so.6", "libgcc_s.so.1", "libstdc++.so.6")
LINKER_SYMBOLS = {"_init", "_fini", "_end", "_edata", "__bss_start"}


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def find_patchelf() -> str:
    program = shutil.which("patchelf", path=Path(sys.executable).parent) or shutil.which("patchelf")
    if program is None or tuple(map(int, re.findall(r"\d+", run(program, "--version"))[:2])) < (0, 18):
        sys.exit("Installing octile needs patchelf 0.18 or later. Run: pip install patchelf")
    return program


def needed(library: Path) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.+)\]", run("readelf", "--dynamic", "--wide", library))


def dependencies_of(library: Path, folder: Path) -> list[Path]:
    found = [library]
    for current in found:
        for name in needed(current):
            path = folder / name
            if name not in SYSTEM_LIBRARIES and path.exists() and path not in found:
                found.append(path)
    return found[1:]


def defined_symbols(libraries: Iterable[str | Path]) -> set[str]:
    rows = (line.split() for line in run("nm", "--dynamic", "--portability", "--defined-only", *libraries).splitlines())
    return {row[0].partition("@")[0] for row in rows if len(row) > 2 and row[1] != "A"}  # "A" marks a version's name


def bundle(library: Path, source: Path, destination: Path, compiler: str) -> None:
    patchelf = find_patchelf()
    dependencies = dependencies_of(library, source)
    private_names = {path.name: path.name.partition(".so")[0] + "-octile.so" for path in dependencies}
    replacements = [word for pair in private_names.items() for word in ("--replace-needed", *pair)]
    system = [run(compiler, f"-print-file-name={name}").strip() for name in SYSTEM_LIBRARIES]
    symbols = defined_symbols(dependencies) - defined_symbols(system) - LINKER_SYMBOLS

    (destination / FOLDER).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        renames = Path(scratch, "renames")
        renames.write_text("".join(f"{symbol} {symbol}.octile\n" for symbol in sorted(symbols)))

        def install(original: Path, copy: Path, search_path: str) -> None:
            copy.unlink(missing_ok=True)  # a running program may have it mapped
            shutil.copy(original, copy)
            run("strip", "--strip-unneeded", copy)  # first, since strip can damage what patchelf has rewritten
            # One change a call: patchelf does not combine them reliably.
            run(patchelf, "--rename-dynamic-symbols", renames, copy)
            run(patchelf, *replacements, copy)
            run(patchelf, "--set-soname", copy.name, copy)
            run(patchelf, "--force-rpath", "--set-rpath", search_path, copy)

        for path in dependencies:
            install(path, destination / FOLDER / private_names[path.name], "$ORIGIN")
        install(library, destination / library.name, f"$ORIGIN/{FOLDER}")


if __name__ == "__main__":
    bundle(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4])
