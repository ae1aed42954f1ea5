// The native half of the Python package, which binds the public C++ API and adds what Python needs:
// arrays, the GIL and Ctrl-C. The files in parapipe/ are the interface that users see.
#include <parapipe/error.h>
#include <parapipe/interrupt.h>

#include "bindings.h"

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares the parameter
NB_MODULE(_native, module) {
  using namespace parapipe;
  namespace nb = nanobind;

  // A runner may well be open when the interpreter ends, and that is no leak to warn of.
  nb::set_leak_warnings(false);

  const nb::exception<Error> error(module, "Error");
  const nb::exception<InputError> input_error(module, "InputError",
                                              nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  const nb::exception<RunError> run_error(module, "RunError",
                                          nb::make_tuple(error, nb::handle(PyExc_RuntimeError)));

  python::bind_devices(module);
  python::bind_stats(module);
  python::bind_running(module);
  python::bind_planning(module);

  // This comes after the program's own atexit functions, which may still use a runner.
  Py_AtExit([] {
    request_interrupt();
    python::close_all_runners();
    python::wait_for_work_without_gil();
    withdraw_interrupt();
  });
}
