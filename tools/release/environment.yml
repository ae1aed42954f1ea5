# The tools that make a wheel. `./dev package` installs them once for each version of Python.
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - pip
  - cmake 3.*
  - scikit-build-core >=0.11
  - nanobind
  - auditwheel >=6.6
  - patchelf
