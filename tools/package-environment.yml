# What `./dev package` needs beside the build's own environment.
channels:
  - conda-forge
dependencies:
  - patchelf
  - python
  - wheel
