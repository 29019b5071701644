"""Installs liboctile with private copies of its dependencies (ELF only).

The copies get other file names, so that a libz.so.1 which the process already has is never taken instead. Their
symbols get other names too: the onnx wheel, for one, exports over a thousand of the same.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

FOLDER = "octile-deps"
CXX_RUNTIME = ("libgcc_s.so.1", "libstdc++.so.6")
SYSTEM_LIBRARIES = ("libc.so.6", "libm.so.6", *CXX_RUNTIME)
# Exceptions cross into other code, so even a private C++ runtime leaves their unwinding and their count to the system's.
EXCEPTION_HANDLING = re.compile(r"_Unwind_|__(de)?register_frame|__gcc_personality|__cxa_get_globals")
# Versions that a private C++ runtime supplies. Under their usual names, they read as demands on the system's.
PRIVATE_VERSIONS = {
    rb"GLIBCXX(?=_3\.4\.\d+\0)": b"OCTLCXX",
    rb"CXXABI(?=_1\.3\.\d+\0)": b"OCTABI",
    rb"GCC(?=_\d\d\.0\.0\0)": b"OCT",
}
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


def rename_versions(binary: Path) -> None:
    content = binary.read_bytes()
    for pattern, name in PRIVATE_VERSIONS.items():
        content = re.sub(rb"(?<=\0)" + pattern, name, content)
    binary.write_bytes(content)


def bundle(library: Path, source: Path, prefix: Path, compiler: str, programs: dict[Path, str]) -> None:
    """With `programs`, which maps built files to their folders in the prefix, the C++ runtime is made private too."""
    patchelf = find_patchelf()
    system = {name: Path(run(compiler, f"-print-file-name={name}").strip()) for name in SYSTEM_LIBRARIES}
    dependencies = dependencies_of(library, source) + [system.pop(name) for name in CXX_RUNTIME if programs]
    private_names = {path.name: path.name.partition(".so")[0] + "-octile.so" for path in dependencies}
    replacements = [word for pair in private_names.items() for word in ("--replace-needed", *pair)]
    symbols = defined_symbols(dependencies) - defined_symbols(system.values()) - LINKER_SYMBOLS
    symbols = {symbol for symbol in symbols if not EXCEPTION_HANDLING.match(symbol)}

    public, private = prefix / "lib", prefix / "lib" / FOLDER
    private.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        renames = Path(scratch, "renames")
        renames.write_text("".join(f"{symbol} {symbol}.octile\n" for symbol in sorted(symbols)))

        def install(original: Path, copy: Path, *searched: Path) -> None:
            copy.unlink(missing_ok=True)  # a running program may have it mapped
            shutil.copy(original, copy)
            run("strip", "--strip-unneeded", copy)  # first, since strip can damage what patchelf has rewritten
            # One change a call: patchelf does not combine them reliably.
            run(patchelf, "--rename-dynamic-symbols", renames, copy)
            run(patchelf, *replacements, copy)
            if original in programs:
                for name in CXX_RUNTIME:  # each goes first in the list, so its exception handling is the one found
                    run(patchelf, "--add-needed", name, copy)
            else:
                run(patchelf, "--set-soname", copy.name, copy)
            folders = (str(Path("$ORIGIN", os.path.relpath(each, copy.parent))) for each in searched)
            run(patchelf, "--force-rpath", "--set-rpath", ":".join(folders), copy)
            if programs:
                rename_versions(copy)

        for path in dependencies:
            install(path, private / private_names[path.name], private)
        install(library, public / library.name, private)
        for path, folder in programs.items():
            install(path, prefix / folder / path.name, public, private)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("built_library", type=Path)
    parser.add_argument("dependency_folder", type=Path)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("compiler")
    parser.add_argument("--private-runtime", nargs="+", default=[], metavar="BUILT_PROGRAM=FOLDER")
    given = parser.parse_args()
    places = {Path(path): folder for path, _, folder in (each.rpartition("=") for each in given.private_runtime)}
    bundle(given.built_library, given.dependency_folder, given.prefix, given.compiler, places)
