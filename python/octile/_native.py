"""Loads the native module and tells it where the runtimes are. The package imports this before any use of `_core`."""

import os
import sys

import octile_launcher

if sys.platform == "win32":
    os.add_dll_directory(os.path.join(os.path.dirname(__file__), "bin"))

from octile._core import library

version = library.version()

for _runtime, _folder in octile_launcher.runtime_folders().items():
    library.set_runtime_folder(_runtime, _folder)
octile_launcher.set_defaults()
