#pragma once

#include <memory>
#include <string>

#include "backends/engine.h"

namespace parapipe {

struct OrtOptions {
  /// The shared library to load; empty for the default.
  std::string library;
  /// Whether to try optimising a lane as one model. If that is off or fails, each piece is
  /// optimised by itself, which is slower and always right.
  bool optimise_whole_lanes = true;
};

/// ONNX Runtime's CPU provider as an engine. Throws InputError if the library cannot be loaded.
std::unique_ptr<Engine> open_ort_engine(Model model, const OrtOptions& options);

struct OrtDescription {
  std::string version;
  std::string path;
  std::vector<std::string> providers;
};
OrtDescription describe_ort(const std::string& library);

}  // namespace parapipe
