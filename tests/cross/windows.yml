# Python, and the C libraries of environment.yml, for scripts/test-windows. dependencies/ builds the rest.
subdir: win-64
channels: [conda-forge]
dependencies:
  - python 3.11.*  # later ones ask WMI for the system's name, by a call that Wine 8 lacks
  - libjpeg-turbo
  - libpng
  - libwebp-base
  - libtiff
  - pcre2
  - zlib
