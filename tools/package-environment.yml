# What `./dev package` needs beside the build's own environment.
channels:
  - conda-forge
dependencies:
  - patchelf >=0.19
  - python
  - wheel
