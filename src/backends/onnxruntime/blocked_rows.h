// ONNX Runtime leaves its blocked layout for any Slice or Concat
// along the rows. Around each halo of a split that would cost three copies for one, and would undo
// the fusions that follow. So the optimiser is first shown a pool that does nothing, which it
// does block, and afterwards the rows are gathered straight from the blocked tensors.
#pragma once

#include "backends/onnxruntime/library.h"
#include "onnx/model.h"
#include "onnx/onnx_model.h"

namespace parapipe::ort {

/// Before optimising: ends each of the model's gathers of rows in such a pool.
void mark_row_gathers(onnx::ModelProto& proto, const Model& model);

/// After optimising. It leaves dead nodes behind, and the nodes out of order.
void gather_blocked_rows(const Library& library, onnx::ModelProto& proto, const Model& model);

}  // namespace parapipe::ort
