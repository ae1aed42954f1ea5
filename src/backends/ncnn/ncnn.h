// The backend for ncnn, on CPUs and on Vulkan GPUs. Its kernels are called from module/.
#pragma once

#include "backends/backend.h"
#include "backends/resources.h"

namespace parapipe {

std::unique_ptr<Backend> make_ncnn_backend(Resources& resources);

}  // namespace parapipe
