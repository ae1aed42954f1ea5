// What the parts of the native module share.
#pragma once

#include <nanobind/nanobind.h>

namespace parapipe::python {

namespace nb = nanobind;

/// For a thread that waits without the GIL. It runs Python's signal handlers, and throws what they
/// raise, which for Ctrl-C is KeyboardInterrupt.
inline void check_signals() {
  const nb::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void bind_running(nb::module_& module);
void bind_planning(nb::module_& module);

}  // namespace parapipe::python
