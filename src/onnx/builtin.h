// Models that parapipe builds in memory, so that it needs no model file to demonstrate itself or to
// measure its own overheads. Their weights are random, from a fixed seed.
#pragma once

#include <string>

#include "onnx/model.h"

namespace parapipe {

/// Returns GoogLeNet (Szegedy et al., 2015) for one 224x224 image, as the content of an ONNX file.
/// Like torchvision's version, it has no LRN layers, and uses 3x3 convolutions where the paper has
/// 5x5.
std::string googlenet_file();

/// Returns a chain of `length` equal 1x1 convolutions over tensors of about `tensor_bytes`. Timing
/// it cut in different ways reveals the dispatch overhead and the cost of transfers.
Model convolution_chain(int length, size_t tensor_bytes);

}  // namespace parapipe
