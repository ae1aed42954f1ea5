// How much arithmetic and memory traffic each operator needs, from the sizes of its tensors.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "onnx/model.h"

namespace parapipe {

struct Work {
  /// A multiply-add counts as two.
  double flops = 0;
  /// The part of `flops` in plain 3x3 convolutions of stride 1, which have faster algorithms.
  double flops_3x3 = 0;
  /// Read and written, weights included.
  double bytes = 0;
  /// The types of the operator's nodes.
  std::vector<std::string> node_types;
};

/// The inner tensors whose types count_work() needs.
std::vector<std::string> tensors_to_size(const Model& model);

/// By operator. `types` holds those tensors and the model's inputs. The nodes inside control flow
/// and local functions are not counted.
std::vector<Work> count_work(const Model& model, std::map<std::string, TensorType> types);

}  // namespace parapipe
