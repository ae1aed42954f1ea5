# For `./dev fuzz` alone: libFuzzer comes with Clang.
channels:
  - conda-forge
dependencies:
  - clangxx >=19
  - compiler-rt
