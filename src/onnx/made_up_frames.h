// The frames that parapipe makes up can do what a user's never would. On x86, an integer division
// by zero ends the whole process. So can an index that a kernel does not check, and a loop may go
// on for ever.
#pragma once

#include <set>
#include <string>
#include <unordered_set>

#include "onnx/model.h"
#include "onnx/onnx_model.h"

namespace parapipe {

/// Makes each integer Div and Mod of the main graph and of the local functions divide by 1 where it
/// would divide by 0. `types` has the results of the main graph's nodes. Those that it lacks are
/// left as they are.
void avoid_division_by_zero(onnx::ModelProto& model, const FixedTypes& types);

/// The main graph's tensors that cannot safely be computed from made-up values, even once no
/// division is by zero. `types` is as above.
std::unordered_set<std::string> tensors_unsafe_to_compute(const Model& model,
                                                          const FixedTypes& types);

/// Whether the model has a Loop, in any body or local function.
bool has_a_loop(const Model& model);

/// The integer inputs whose own values the main graph divides by.
std::set<std::string> inputs_that_are_divisors(const Model& model);

}  // namespace parapipe
