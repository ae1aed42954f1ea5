// Keeps tensors in ONNX Runtime's blocked layout (see blocked_graph.h) where a split gathers rows.
//
// The optimiser converts a tensor back to NCHW for any Slice or Concat along the rows. Each halo of
// a split would then cost three copies instead of one, and the nodes after it would not be fused.
// So the rewrite has two steps. Before optimising, each gather is followed by a marker: a 1x1
// MaxPool, which changes no value but which the optimiser does convert to the blocked layout. After
// optimising, the marker is replaced by a gather from the blocked tensors themselves.
#pragma once

#include "backends/onnxruntime/library.h"
#include "onnx/model.h"
#include "onnx/onnx_model.h"

namespace parapipe::ort {

/// The first step: adds a marker after each of the model's gathers of rows. Call it on the graph of
/// a split model before ONNX Runtime optimises it.
void mark_row_gathers(onnx::ModelProto& proto, const Model& model);

/// The second step: replaces the markers in the optimised graph. The graph is left unsorted and
/// with dead nodes, so normalise() it afterwards.
void gather_blocked_rows(const Library& library, onnx::ModelProto& proto, const Model& model);

}  // namespace parapipe::ort
