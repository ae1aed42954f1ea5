// Counts the arithmetic and the memory traffic of each operator, from the sizes of its tensors. A
// modelled cost table is made by dividing these by the rates in a SoC file.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "onnx/model.h"

namespace parapipe {

struct Work {
  /// The number of floating-point operations. A multiply-add counts as two.
  double flops = 0;
  /// The share of `flops` that is in 3x3 convolutions with stride 1 and no groups or dilation.
  /// Engines have faster algorithms for those, such as Winograd's.
  double flops_3x3 = 0;
  /// The bytes read and written, including the weights.
  double bytes = 0;
};

/// Returns the tensors whose types count_work() needs, other than the model's inputs and weights.
std::vector<std::string> tensors_to_size(const Model& model);

/// Returns the work of each operator. `types` must hold the model's inputs and the tensors from
/// tensors_to_size(). Nodes inside control flow and local functions are not counted.
std::vector<Work> count_work(const Model& model, std::map<std::string, TensorType> types);

}  // namespace parapipe
