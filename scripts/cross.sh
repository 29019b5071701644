# shellcheck shell=bash
# Shared by the scripts that build for another platform. Source common.sh first.

sources=$PWD/build/sources

# debian_source SUITE PACKAGE: unpacks its upstream source into $sources/PACKAGE. It uses a package list of its own, and
# leaves the system's lists alone.
debian_source() {
  [[ ! -d $sources/$2 ]] || return 0
  system_packages debian-archive-keyring
  local work=$sources/apt
  rm -rf "$work"
  mkdir -p "$work/lists/partial" "$work/unpacked"
  echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian $1 main" \
    >"$work/sources.list"
  local apt=(apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)")
  (cd "$work" && "${apt[@]}" update && "${apt[@]}" source --download-only "$2")
  tar --extract --strip-components=1 --directory "$work/unpacked" --file "$work/$2"_*.orig.tar.*z
  mv "$work/unpacked" "$sources/$2"
  rm -rf "$work"
}

# The release of ONNX that environment.yml names, from its source archive on PyPI.
onnx_source() {
  [[ ! -d $sources/onnx ]] || return 0
  local version
  version=$(sed -n 's/^ *- libonnx \(.*\)\.\*$/\1/p' environment.yml)
  python -m pip download --quiet --no-deps --no-binary onnx --no-build-isolation --dest "$sources" "onnx==$version"
  tar --extract --directory "$sources" --file "$sources/onnx-$version.tar.gz"
  # Only MSVC takes that constant as a template's argument. Null serves too, as no guard is given an invalid handle.
  sed -i 's/<INVALID_HANDLE_VALUE,/<HANDLE{},/' "$sources/onnx-$version/onnx/common/scoped_resource.h"
  mv "$sources/onnx-$version" "$sources/onnx"
}

# cross_dependencies PLATFORM PREFIX: makes a prefix that serves as OCTILE_DEPS_PREFIX for that platform.
cross_dependencies() {
  system_packages protobuf-compiler
  debian_source trixie highway
  debian_source trixie giflib
  debian_source bookworm protobuf # the release of that compiler
  onnx_source
  conda_prefix "$2" <"tests/cross/$1.yml"
  cmake -S tests/cross/dependencies -B "$2-build" -G Ninja --toolchain "$PWD/tests/cross/$1.cmake" \
    -DSOURCES="$sources" -DTARGET_PREFIX="$2" -DCMAKE_INSTALL_MESSAGE=NEVER --log-level=WARNING
  cmake --build "$2-build" --target install
}

# wheels_for PLATFORM_TAG FOLDER REQUIREMENT...: unpacks another platform's wheels, for Python 3.11.
wheels_for() {
  python -m pip install --quiet --no-compile --only-binary :all: --python-version 3.11 --platform "$1" --target "$2" \
    "${@:3}"
}

# linux_octile FOLDER: an environment with this machine's octile, to compare another platform's with. It is the wheel in
# OCTILE_WHEEL, or else this checkout.
linux_octile() {
  python -m venv "$1"
  "$1/bin/python" -m pip uninstall --quiet --yes octile 2>/dev/null
  "$1/bin/python" -m pip install --quiet "${OCTILE_WHEEL:-.}[openvino,examples]" onnx pillow pytest safetensors \
    scikit-image
}

# start_wine PREFIX
start_wine() {
  system_packages wine wine64
  # Wine spells file names in the locale's encoding. With no mscoree and mshtml, it asks for neither Mono nor Gecko.
  # With no debugger, a crash ends the program instead of waiting for a click.
  export WINEPREFIX=$1 WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winedbg.exe=' LC_ALL=C.UTF-8
  trap 'wineserver --kill || true' EXIT # ends only the server of this WINEPREFIX
  wine wineboot --init >/dev/null 2>&1
}
