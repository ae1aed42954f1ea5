// ONNX Runtime's execution providers as processors. One is never allowed to hand a node back to the
// CPU, so a task runs where the plan put it or not at all.
#pragma once

#include "backends/backend.h"
#include "backends/onnxruntime/library.h"

namespace parapipe::ort {

/// Throws InputError if the library lacks the provider or the plugin does not load.
void append_provider(const Library& library, const EngineChoice& choice, int threads,
                     OrtSessionOptions* options);

std::vector<std::string> built_in_providers(const Library& library);

std::unique_ptr<Backend> open_providers(const Library& library);

}  // namespace parapipe::ort
