// Arm Compute Library's backend, with the devices "neon" and "opencl".
#pragma once

#include "backends/backend.h"
#include "backends/resources.h"

namespace parapipe {

std::unique_ptr<Backend> make_acl_backend(Resources& resources);

}  // namespace parapipe
