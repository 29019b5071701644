# shellcheck shell=bash
# Shared by the scripts beside it. Sourcing it moves to the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export PATH=$PWD/.venv/bin:$PATH
export PIP_DISABLE_PIP_VERSION_CHECK=1
cores=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$cores}

fail() {
  echo "error: $*" >&2
  exit 1
}

# step TITLE COMMAND...
step() {
  local title=$1 start=$SECONDS
  shift
  echo "== $title"
  "$@"
  echo "== $title: $((SECONDS - start)) s"
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages that are missing.
system_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "note: there is no apt here, so these are taken to be installed: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}"
  as_root apt-get -qq update || true # one unreachable source must not stop the others from serving
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

make_venv() {
  [[ ! -x .venv/bin/pip ]] || return 0
  local python=${PYTHON:-python3}
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' || fail "Python 3.10 or later is needed: set PYTHON"
  "$python" -c 'import ensurepip' 2>/dev/null || system_packages python3-venv
  "$python" -m venv --clear .venv
}

# Installs a dependency group of pyproject.toml into .venv.
python_tools() {
  make_venv
  python -m pip install --quiet 'pip>=25.1'
  python -m pip install --quiet --group "$1"
}

compiler() {
  command -v "${CXX:-c++}" >/dev/null || system_packages g++
  python -c 'import os, sys, sysconfig; sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' ||
    system_packages python3-dev
}

# Everything that a build outside pip's isolation needs, the tests' included.
build_tools() {
  python_tools build
  python -c 'import build; print(*build.ProjectBuilder(".").build_system_requires, sep="\n")' >.venv/build-requires.txt
  python -m pip install --quiet --requirement .venv/build-requires.txt
  compiler
  system_packages ccache libgtest-dev libgmock-dev libbenchmark-dev
}

# conda_prefix FOLDER: makes it, once, from the environment.yml on standard input.
conda_prefix() {
  local list
  list=$(cat)
  [[ ! -e $1/complete || $(<"$1/complete") != "$list" ]] || return 0
  rm -rf "$1"
  python cmake/make_prefix.py <(echo "$list") "$1"
  echo "$list" >"$1/complete"
}

# The files that git tracks or would track, among those that match the patterns.
project_files() {
  local file
  git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
    [[ ! -e $file ]] || echo "$file"
  done
}
