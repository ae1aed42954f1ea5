// Which sessions a lane's pieces get on ONNX Runtime's CPU.
#pragma once

#include "backends/backend.h"
#include "backends/onnxruntime/library.h"

namespace parapipe::ort {

/// A piece on one core gets a session that equal pieces of other lanes and runners share, so that
/// replicas hold its weights once. The pieces of a team share one session, and so one set of
/// threads. Throws PieceRefused.
Pieces compile_for_cpu(const Library& library, const CompileRequest& request);

}  // namespace parapipe::ort
