// The two kinds of program that this module makes.
#pragma once

#include "backends/layer_module.h"

namespace parapipe::ncnn_module {

std::unique_ptr<layers::Program> cpu_program(const layers::ProgramRequest& request,
                                             layers::Host& host);

/// There are none if ncnn was built without Vulkan, and the other two are then never called.
std::vector<layers::Gpu> vulkan_gpus();
void check_for_vulkan(const layers::ProgramRequest& request);
std::unique_ptr<layers::Program> vulkan_program(const layers::ProgramRequest& request,
                                                layers::Host& host);

}  // namespace parapipe::ncnn_module
