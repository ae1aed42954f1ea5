// Models that parapipe builds itself, with seeded weights.
#pragma once

#include <string>

#include "onnx/model.h"

namespace parapipe {

/// GoogLeNet (Szegedy et al., 2015) for one 224x224 image, as the content of an ONNX file. As in
/// torchvision it has no LRN, and 3x3 convolutions where the paper has 5x5.
std::string googlenet_file();

/// A chain of `length` equal 1x1 convolutions over tensors of about `tensor_bytes`.
Model convolution_chain(int length, size_t tensor_bytes);

}  // namespace parapipe
