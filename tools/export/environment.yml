# For `./dev export` alone: nothing else needs PyTorch.
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - pytorch-cpu
  - torchvision * cpu*
  - timm
  - onnx
  - onnxscript
