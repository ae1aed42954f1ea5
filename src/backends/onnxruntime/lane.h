#pragma once

#include "backends/engine.h"
#include "backends/onnxruntime/library.h"

namespace parapipe::ort {

/// Cuts `graph`, which is a form of `model`, and opens a session for each piece. Pieces of a graph
/// that is not yet optimised are optimised one by one. Throws RunError.
PreparedLane open_lane(const Library& library, const OnnxModel& graph, bool is_optimised,
                       const Model& model, const Lane& lane,
                       const std::vector<Processor>& processors);

}  // namespace parapipe::ort
