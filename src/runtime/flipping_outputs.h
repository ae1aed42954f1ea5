// Finds the outputs of a model that rounding can change by more than a little.
#pragma once

#include <set>
#include <string>

#include "onnx/model.h"

namespace parapipe {

/// Returns the outputs that follow from a choice among floating-point values, such as an ArgMax, a
/// threshold or a conversion to integers. Two right ways to compute those values can choose
/// differently at a near tie. The results of integer arithmetic alone are never among them.
std::set<std::string> find_flipping_outputs(const Model& model);

/// Returns the tensors among whose values those choices are made, as far as the main graph's nodes
/// compute them.
std::set<std::string> find_scores(const Model& model);

}  // namespace parapipe
