// OpenVINO's backend, with its CPU, GPU and NPU devices.
#pragma once

#include "backends/backend.h"
#include "backends/resources.h"

namespace parapipe {

/// Its C library is $PARAPIPE_OPENVINO_LIBRARY, or else the system's libopenvino_c.so.
std::unique_ptr<Backend> make_openvino_backend(Resources& resources);

}  // namespace parapipe
