// Finds the ways in which each operator of a model can be split. The planner reads the result from
// the cost table, and split.h carries out the splits that it chooses.
#pragma once

#include <vector>

#include "formats/division.h"
#include "onnx/sized_graph.h"

namespace parapipe {

/// Returns how each operator can be divided. Only float32 results divide, and only along axes of
/// fixed size. An operator does not divide if it produces an output of the model or reads a
/// quantised input.
std::vector<Divisibility> find_divisions(const Model& model, const FixedTypes& types);

}  // namespace parapipe
