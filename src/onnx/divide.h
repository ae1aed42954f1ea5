#pragma once

#include <vector>

#include "formats/division.h"
#include "onnx/sized_graph.h"

namespace parapipe {

/// By operator. Only float32 results divide, along axes of fixed size, and not those that are the
/// model's outputs or that come from quantised inputs.
std::vector<Divisibility> find_divisions(const Model& model, const FixedTypes& types);

}  // namespace parapipe
