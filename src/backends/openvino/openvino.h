#pragma once

#include "backends/backend.h"

namespace parapipe {

/// OpenVINO's CPU, GPU and NPU devices. Its C library is $PARAPIPE_OPENVINO_LIBRARY, or else the
/// system's libopenvino_c.so.
std::unique_ptr<Backend> open_openvino();

}  // namespace parapipe
