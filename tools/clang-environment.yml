# Clang, for libFuzzer and for the built-in headers that clang-tidy of the same version needs.
channels:
  - conda-forge
dependencies:
  - clangxx 22.*
  - compiler-rt 22.*
