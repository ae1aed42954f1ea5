// What measured and modelled cost tables start from.
#pragma once

#include "base/dtype.h"
#include "formats/cost_table.h"
#include "onnx/model.h"

namespace parapipe {

/// A table with the model's operators and edges, and no costs yet. `types` are those of the
/// tensors between operators, for this frame.
CostTable empty_table(const Model& model, const std::map<std::string, TensorType>& types,
                      std::vector<Processor> processors, const Frame& frame, int channel_block = 0);

}  // namespace parapipe
