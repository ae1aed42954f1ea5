#pragma once

#include <functional>

#include "backends/backend.h"

namespace parapipe {

using EngineFactory = std::function<std::unique_ptr<Engine>(const Model&)>;
/// Throws InputError if the processor's engine is missing.
using BackendFinder = std::function<Backend&(const Processor&)>;

/// An engine for all processors. A lane's tasks on plain CPU processors form one model, which an
/// engine from `open_cpu` optimises and cuts. The others are cut from the user's graph.
std::unique_ptr<Engine> open_mixed_engine(const Model& model, EngineFactory open_cpu,
                                          BackendFinder find_backend);

/// The types of the tensors between operators and of the outputs, with only the sizes that hold
/// for every frame. `engine` is at work on `model`.
TypeProtos border_types(const Model& model, Engine& engine);

}  // namespace parapipe
