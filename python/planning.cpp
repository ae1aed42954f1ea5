// Binds the commands that find plans. Each returns its JSON document, which the Python half parses.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <parapipe/commands.h>
#include <parapipe/error.h>
#include <parapipe/interrupt.h>

#include <chrono>
#include <future>

#include "arrays.h"
#include "bindings.h"

namespace parapipe::python {
namespace {

using commands::Options;
using commands::Report;

std::string document_or_throw(const Report& report) {
  if (!report.failure.empty()) throw RunError(report.failure);
  return report.json;
}

/// Runs a long command so that Ctrl-C can end it. Call it without the GIL.
///
/// Python runs its signal handlers only on its main thread, and only when asked. So the command
/// gets a thread of its own, while this one keeps asking. After Ctrl-C the command is left to write
/// the best that it has, and only then is the exception passed on.
std::string run_interruptibly(const std::function<Report()>& command) {
  constexpr std::chrono::milliseconds kCheckEvery{50};

  std::future<Report> report = std::async(std::launch::async, command);
  try {
    while (report.wait_for(kCheckEvery) != std::future_status::ready) check_signals();
  } catch (const nb::python_error&) {
    request_interrupt();
    report.wait();
    withdraw_interrupt();
    throw;
  }
  return document_or_throw(report.get());
}

std::string plan_costs(const std::filesystem::path& costs, const std::filesystem::path& folder,
                       const Options& options) {
  return run_interruptibly([&] { return commands::plan(costs, folder, options); });
}

std::string tune_model(const std::filesystem::path& model, const std::filesystem::path& folder,
                       const Options& options) {
  return run_interruptibly([&] { return commands::tune(model, folder, options); });
}

std::string estimate_plan(const std::filesystem::path& costs, const std::filesystem::path& plan) {
  return document_or_throw(commands::estimate(costs, plan));
}

/// The options hold no reference of their own, because they are copied without the GIL.
Options& report_progress_to(Options& options, const nb::callable& listener) {
  return options.on_progress(std::bind_front(call_with_text, nb::handle(listener)));
}

}  // namespace

void bind_planning(nb::module_& module) {
  // The setters are named after the keywords of the Python functions. Each returns its own object.
  constexpr auto kSelf = nb::rv_policy::none;
  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def("soc", &Options::soc, kSelf)
      .def("ort_library", &Options::ort_library, kSelf)
      .def("power_command", &Options::power_command, kSelf)
      .def("precision", &Options::precision, kSelf)
      .def("exclude", &Options::exclude, kSelf)
      .def(
          "device",
          [](Options& self, const NativeDevice& native) -> Options& {
            return self.device(native.device);
          },
          kSelf)
      .def("input", &Options::input, kSelf)
      .def(
          "input_frame",
          [](Options& self, const std::vector<Input>& frame) -> Options& {
            return self.input_frame(borrow_frame(frame));
          },
          kSelf)
      .def("mean", &Options::mean, kSelf)
      .def("std", &Options::deviation, kSelf)
      .def("shape", &Options::shape, kSelf)
      .def("time_limit", &Options::time_limit_s, kSelf)
      .def("mode", &Options::mode, kSelf)
      .def("mapper", &Options::mapper, kSelf)
      .def("seed", &Options::seed, kSelf)
      .def("min_fps", &Options::min_fps, kSelf)
      .def("max_latency", &Options::max_latency_ms, kSelf)
      .def("max_power", &Options::max_power_w, kSelf)
      .def("max_cpu", &Options::max_cpu, kSelf)
      .def("headroom", &Options::headroom, kSelf)
      .def("tolerance", &Options::tolerance, kSelf)
      .def("progress", &report_progress_to, kSelf, nb::keep_alive<1, 2>());

  const nb::call_guard<WithoutGil> without_gil;
  module.def("plan", &plan_costs, without_gil);
  module.def("tune", &tune_model, without_gil);
  module.def("estimate", &estimate_plan, without_gil);
}

}  // namespace parapipe::python
