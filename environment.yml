# The C++ dependencies, listed once. Versions are pinned because a rebuild upstream can need a newer libstdc++ than
# GCC 12's; cmake/make_prefix.py also ignores later rebuilds, and tests/package checks the result.
name: octile
channels: [conda-forge]
dependencies:
  - libonnx 1.22.0.*
  - libprotobuf 7.35.1.*
  - onnxruntime-cpp ==1.24.2 *cpu
  - libhwy 1.4.0.*
  - libjpeg-turbo 3.2.0.*
  - libpng 1.6.59.*
  - libwebp-base 1.6.0.*
  - libtiff 4.7.2.*
  - giflib 6.1.3.*
  - pcre2 10.47.*
  - utfcpp 4.09.*
  - zlib 1.3.2.*
  - xxhash 0.8.3.*
  - nlohmann_json 3.12.0.*
  - fmt 12.2.0.*
