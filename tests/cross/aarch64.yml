# The C libraries of environment.yml, for scripts/test-aarch64. dependencies/ builds the rest.
subdir: linux-aarch64
channels: [conda-forge]
dependencies:
  - libjpeg-turbo
  - libpng
  - libwebp-base
  - libtiff
  - pcre2
  - zlib
