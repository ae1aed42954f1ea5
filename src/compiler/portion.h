#pragma once

#include <map>
#include <string>
#include <vector>

#include "onnx/model.h"
#include "onnx/onnx_model.h"

namespace parapipe {

/// The model in which only the `kept` operators have nodes; all keep their numbers. Tensors that
/// cross to or from the others become inputs and outputs, of the types given. With
/// `keeps_loose_outputs` it also has the model's outputs that no operator makes. It may have no
/// outputs at all, and is then of no use.
Model portion_of(const Model& model, const std::vector<bool>& kept, bool keeps_loose_outputs,
                 const TypeProtos& types);

}  // namespace parapipe
