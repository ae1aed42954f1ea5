// What each operator demands of a processor, for modelled cost tables. A measured table asks the
// engines instead.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "onnx/model.h"

namespace parapipe {

struct Demands {
  /// The types of its nodes, with those inside bodies of control flow and local functions.
  std::set<std::string> node_types;
  /// The local functions that it calls, whose names are not among the types.
  std::set<std::string> functions;
  /// Whether it has control flow, works on anything but tensors of numbers, or has a tensor whose
  /// size depends on the data. An accelerator runs a fixed program on fixed buffers, and cannot.
  bool needs_general_processor = false;
};

/// Returns the demands of each operator. `types` has the tensors of numbers in one frame: the
/// model's inputs, and those from tensors_to_size().
std::vector<Demands> find_demands(const Model& model,
                                  const std::map<std::string, TensorType>& types,
                                  const FixedTypes& fixed_types);

}  // namespace parapipe
