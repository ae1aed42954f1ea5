#pragma once

#include "backends/backend.h"

namespace parapipe {

/// Arm Compute Library, on the devices "neon" and "opencl".
std::unique_ptr<Backend> open_acl();

}  // namespace parapipe
