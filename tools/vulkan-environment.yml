# A software Vulkan driver for the WebGPU plugin. Debian 12's is too old for it.
channels:
  - conda-forge
dependencies:
  - mesa-lavapipe
