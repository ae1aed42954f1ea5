// The thin native half of the Python package; the files in parapipe/ are the interface.
#include "bindings.h"

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares the parameter
NB_MODULE(_native, module) {
  using namespace parapipe;
  namespace nb = nanobind;
  nb::set_leak_warnings(false);  // a runner may well be open when the interpreter ends
  const nb::exception<Error> error(module, "Error");
  const nb::exception<InputError> input_error(module, "InputError",
                                              nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  const nb::exception<RunError> run_error(module, "RunError",
                                          nb::make_tuple(error, nb::handle(PyExc_RuntimeError)));
  python::bind_running(module);
  python::bind_planning(module);
}
