# The C++ dependencies, listed once. Versions are pinned because a rebuild upstream can need a newer libstdc++.
name: octile
channels: [conda-forge]
dependencies:
  - libonnx 1.22.*
  - onnxruntime-cpp ==1.24.2 *cpu
  - libhwy
  - libjpeg-turbo
  - libpng
  - libwebp-base
  - zlib
  - re2
  - xxhash
  - cli11
  - nlohmann_json
  - fmt
  - eigen
