# Everything that building, testing and linting need. `./dev` installs it.
channels:
  - conda-forge
dependencies:
  - cxx-compiler
  - cmake >=3.25
  - ninja
  - ccache
  - pkg-config
  - onnxruntime-cpp ==1.24.2 *cpu
  - libonnx
  - libprotobuf
  - highs >=1.10
  - libhwloc
  - libzip
  - cli11
  - nlohmann_json
  - fmt
  - gtest
  - nanobind
  - python 3.11.*
  - numpy
  - onnx
  - onnxruntime ==1.24.2 *cpu
  - pytest
  - clang-tools 22.*
  - ruff
  - mypy
  - shellcheck
