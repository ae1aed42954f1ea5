// What the parts of the native module share.
#pragma once

#include <parapipe/device.h>

#include "gil.h"

namespace parapipe::python {

/// One of the user's devices, as the Python half holds it.
struct NativeDevice {
  std::shared_ptr<const Device> device;
};

void bind_devices(nb::module_& module);
void bind_stats(nb::module_& module);
void bind_running(nb::module_& module);
void bind_planning(nb::module_& module);

/// For the end of the interpreter, which leaves alive the runners that daemon threads use.
void close_all_runners();

}  // namespace parapipe::python
