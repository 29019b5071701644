# shellcheck shell=bash
# Makes environments of conda-forge's packages: by micromamba if it is on PATH, and otherwise by py-rattler.

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

create_with_rattler() {
  if [[ ! -d $scratch/rattler ]]; then
    python3 -m venv "$scratch/rattler"
    "$scratch/rattler/bin/python" -m pip install --quiet py-rattler
  fi
  "$scratch/rattler/bin/python" - "$@" <<'PYTHON'
import asyncio
import os
import sys

import rattler


async def create(prefix, *specs):
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


asyncio.run(create(*sys.argv[1:]))
os._exit(0)  # rattler's threads can crash the interpreter as it shuts down
PYTHON
}

# create PREFIX CONDA_PACKAGE...
create() {
  if [[ -x $1/bin/python ]]; then
    return
  elif command -v micromamba >/dev/null; then
    # --quiet would also hide why it failed.
    micromamba create --yes --override-channels --channel conda-forge --prefix "$@" >/dev/null
  else
    create_with_rattler "$@"
  fi
}
