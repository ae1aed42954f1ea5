// ONNX Runtime's execution providers as processors. A provider is never allowed to hand a node back
// to the CPU, so a task runs where the plan put it or not at all.
#pragma once

#include "backends/backend.h"
#include "backends/onnxruntime/library.h"

namespace parapipe::ort {

/// Throws RunError unless the provider takes every node of the piece.
std::unique_ptr<Piece> compile_for_provider(const Library& library, const PieceRequest& piece);

/// Adds the provider to a session's options. Throws InputError if the library lacks it, or if its
/// plugin does not load.
void append_provider(const Library& library, const EngineChoice& choice, int threads,
                     OrtSessionOptions* options);

std::vector<std::string> built_in_providers(const Library& library);

}  // namespace parapipe::ort
