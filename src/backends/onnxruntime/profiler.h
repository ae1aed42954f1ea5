#pragma once

#include <vector>

#include "base/files.h"

namespace parapipe::ort {

/// Reads the file of ONNX Runtime's profiler, from runs of a model that optimise() made, and
/// returns each operator's mean time in ms. The first run and the slowest third are left out.
std::vector<double> read_operator_times(const Path& file, int operator_count);

}  // namespace parapipe::ort
