// On x86, an integer division by zero ends the whole process. A user's frames may never lead to
// one, and yet the frames that parapipe makes up would.
#pragma once

#include <set>
#include <string>

#include "onnx/model.h"

namespace parapipe {

/// Makes each integer Div and Mod of the main graph and of the local functions divide by 1 where it
/// would divide by 0. `types` has the results of the main graph's nodes. Those that it lacks are
/// left as they are.
void avoid_division_by_zero(onnx::ModelProto& model, const FixedTypes& types);

/// The integer inputs whose own values the main graph divides by.
std::set<std::string> inputs_that_are_divisors(const Model& model);

}  // namespace parapipe
