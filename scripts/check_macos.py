"""Compiles every file of a build as Xcode 16 would for macOS 14, as far as the checks of types and templates.

Usage: check_macos.py BUILD_FOLDER [PART_OF_A_FILE_NAME...]

PyPI's ziglang holds all that this takes: clang and libc++ 19, and the system's C headers.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ziglang

ZIG = Path(ziglang.__file__).parent
SYSTEM_HEADERS = ["libcxx/include", "libcxxabi/include", "include", "libc/include/any-macos-any"]
AS_ON_MACOS = [
    "--target=arm64-apple-macos14.0",
    "-fexperimental-library",
    "-nostdinc",
    *(f"-isystem{ZIG / 'lib' / folder}" for folder in SYSTEM_HEADERS),
    # What libc++'s own build would have written into a header.
    "-D_LIBCPP_ABI_VERSION=1",
    "-D_LIBCPP_ABI_NAMESPACE=__1",
    "-D_LIBCPP_PSTL_BACKEND_SERIAL",
    "-D_LIBCPP_HAS_NO_TIME_ZONE_DATABASE",
    "-D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
]
# MSVC has none of GCC's extensions, and its iterators of std::array and std::string_view are not pointers.
AS_STRICT_AS_MSVC = [
    "-pedantic-errors",
    "-D_LIBCPP_ABI_USE_WRAP_ITER_IN_STD_ARRAY",
    "-D_LIBCPP_ABI_USE_WRAP_ITER_IN_STD_STRING_VIEW",
]


def borrow_headers(folder: Path) -> None:
    """Copies the portable headers that lie among this system's own, which must stay unseen."""
    for name in ("gtest", "gmock", "benchmark"):
        shutil.copytree(Path("/usr/include", name), folder / name, dirs_exist_ok=True)
    # Debian's pyconfig.h only forwards to the one in this folder.
    python = Path(sysconfig.get_path("include"))
    forwarded = python.parent / (sysconfig.get_config_var("MULTIARCH") or "") / python.name
    for source in (python, forwarded):
        if source.is_dir():
            shutil.copytree(source, folder, dirs_exist_ok=True)


def flags_of(command: str) -> list[str]:
    """The language, macros and include folders of a GCC command."""
    words = shlex.split(command.replace(" -isystem ", " -isystem"))
    return [word for word in words if word.startswith(("-std=", "-D", "-I", "-isystem"))]


def main(build: Path, wanted: list[str]) -> int:
    borrowed = build / "portable-headers"
    borrow_headers(borrowed)
    entries = json.loads((build / "compile_commands.json").read_text("utf-8"))
    # The sanitized parsers' files are all in other targets too.
    entries = [entry for entry in entries if "sanitized_parsers.dir" not in entry["command"]]
    entries = [entry for entry in entries if not wanted or any(part in entry["file"] for part in wanted)]

    def fails(entry: dict[str, str]) -> bool:
        flags = [f"-isystem{borrowed}", *flags_of(entry["command"]), *AS_ON_MACOS, *AS_STRICT_AS_MSVC]
        command = [str(ZIG / "zig"), "clang", "-fsyntax-only", *flags, entry["file"]]
        done = subprocess.run(command, capture_output=True, text=True)
        print(done.stderr, end="", file=sys.stderr, flush=True)
        return done.returncode != 0

    with ThreadPoolExecutor(int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", os.cpu_count() or 1))) as pool:
        failures = sum(pool.map(fails, entries))
    print(f"{len(entries) - failures} of {len(entries)} units compile for macOS")
    return 1 if failures or not entries else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
