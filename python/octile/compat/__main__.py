"""Runs a Python program after `octile.compat.install()`.

usage: python -m octile.compat SCRIPT [ARGUMENT...]
       python -m octile.compat -m MODULE [ARGUMENT...]

SCRIPT is a file, or a Python command on PATH such as yolo, olive or optimum-cli.
"""

import os
import runpy
import shutil
import sys

from octile.compat import install


def main(words: list[str]) -> None:
    if words[:1] in (["-h"], ["--help"]):
        return print(__doc__)
    if words in ([], ["-m"]):
        sys.exit(__doc__)
    install()
    if words[0] == "-m":
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
        return
    script = words[0] if os.path.isfile(words[0]) else shutil.which(words[0])
    if script is None:
        sys.exit(f"octile: error: {words[0]!r} is neither a file nor a command on PATH")
    sys.argv = [script, *words[1:]]
    sys.path[0] = os.path.dirname(os.path.abspath(script))  # as Python itself does for a script
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1:])
