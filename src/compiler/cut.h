// Takes a graph apart into one piece for each task. The graph may be the user's, or an engine's
// rewriting of it in which only the tensors between tasks still have their names.
#pragma once

#include <string>
#include <vector>

#include "compiler/wiring.h"
#include "formats/plan.h"
#include "onnx/model.h"
#include "onnx/onnx_model.h"

namespace parapipe {

/// For each task, the tensors that it makes for other tasks or for the caller. Outputs that no
/// operator makes, being constant, fall to the last task.
std::vector<std::vector<std::string>> border_tensors(const Model& model,
                                                     const std::vector<Task>& tasks);

struct Cut {
  /// By task. Inputs and outputs have the types that the graph states for them, if it does. A
  /// piece with no outputs has nothing to do.
  std::vector<OnnxModel> pieces;
  Wiring wiring;
};

/// `graph` must be sorted, and make every border tensor of these tasks of `model`. Without
/// `shares_nodes`, which needs the model's own graph, only border tensors pass between pieces.
Cut cut(const OnnxModel& graph, const Model& model, const std::vector<Task>& tasks,
        bool shares_nodes = true);

/// Gives each input and output of the piece its type from `types`, where that has one.
void declare_ports(OnnxModel& piece, const TypeProtos& types);

}  // namespace parapipe
