#include <nanobind/stl/filesystem.h>

#include "bindings.h"
#include "runtime/context.h"
#include "runtime/feed.h"
#include "runtime/setup.h"
#include "runtime/stream.h"

namespace parapipe::python {
namespace {

constexpr double kPollMs = 50;

/// Callers fill one array again and again while earlier frames are in flight.
Frame copy_frame(const std::vector<Input>& inputs) {
  Frame frame = borrow_frame(inputs);
  for (auto& [name, tensor] : frame) tensor = Context::instance().resources().memory.copy(tensor);
  return frame;
}

class NativeRunner {
 public:
  NativeRunner(const Path& model, const Path& plan, const std::string& soc,
               const std::string& ort_library, bool drops)
      : pipeline(start(bind_plan(model, plan, {soc, ort_library}), {soc, ort_library})),
        feed(*pipeline, drops ? WhenFull::kDropOldest : WhenFull::kBlock) {}
  NativeRunner(const NativeRunner&) = delete;
  NativeRunner& operator=(const NativeRunner&) = delete;
  ~NativeRunner() { pipeline->close(); }

  std::vector<Output> run(const std::vector<Input>& inputs) {
    std::erase_if(abandoned_, [&](const auto& held) { return pipeline->is_available(held.first); });
    Frame frame = borrow_frame(inputs);
    Pipeline::Ticket ticket;
    try {
      const nb::gil_scoped_release release;
      while (!pipeline->wait(nullptr, /*or_room=*/true, kPollMs)) check_signals();
      ticket = pipeline->submit(std::move(frame));
      while (!pipeline->wait(ticket, /*or_room=*/false, kPollMs)) check_signals();
    } catch (const nb::python_error&) {
      if (ticket) abandoned_.emplace_back(ticket, inputs);
      throw;
    }
    return to_python(outputs_or_throw(pipeline->take(ticket)), pipeline->outputs());
  }

  void submit(const std::vector<Input>& inputs, uint64_t tag) {
    const nb::gil_scoped_release release;
    feed.submit(copy_frame(inputs), tag, {}, check_signals);
  }

  /// The tag, the outputs, the error and whether the frame was dropped; None at the end.
  nb::object take() {
    std::optional<Feed::Tagged> taken;
    {
      const nb::gil_scoped_release release;
      taken = feed.take(check_signals);
    }
    if (!taken) return nb::none();
    const Outcome& outcome = taken->outcome;
    return nb::make_tuple(taken->tag,
                          outcome.error.empty() ? to_python(outcome.outputs, pipeline->outputs())
                                                : std::vector<Output>{},
                          outcome.error, outcome.is_dropped);
  }

  /// Each one's name, type, sizes and the names of its axes.
  nb::list inputs() const {
    nb::list all;
    for (const Port& port : pipeline->inputs()) {
      std::vector<std::string> symbols;
      for (const Axis& axis : port.axes.value_or(std::vector<Axis>{}))
        symbols.push_back(axis.symbol);
      all.append(
          nb::make_tuple(port.name, std::string(info(port.type).name), port.sizes(), symbols));
    }
    return all;
  }

  const std::unique_ptr<Pipeline> pipeline;
  Feed feed;

 private:
  /// Frames that Ctrl-C left running, and the arrays that they still read.
  std::vector<std::pair<Pipeline::Ticket, std::vector<Input>>> abandoned_;
};

/// Waits without the GIL, and takes it back to fetch a frame or to look for Ctrl-C. It holds no
/// Python object between calls, which the garbage collector could not see.
class NativeStream {
 public:
  explicit NativeStream(NativeRunner& runner)
      : pipeline_(*runner.pipeline),
        stream_(pipeline_, [this] { return fetch(); }, check_signals) {}

  nb::object next(const nb::callable& source) {
    if (source_.is_valid()) refuse("this iterator is already running");
    std::optional<Outcome> outcome;
    {
      const std::unique_ptr<nb::handle, void (*)(nb::handle*)> in_use(
          &(source_ = source), [](nb::handle* handle) { *handle = {}; });
      const nb::gil_scoped_release release;
      outcome = stream_.next();
    }
    if (!outcome) return nb::none();
    return nb::cast(to_python(outputs_or_throw(std::move(*outcome)), pipeline_.outputs()));
  }

 private:
  std::optional<Frame> fetch() const {
    const nb::gil_scoped_acquire acquire;
    const nb::object inputs = source_();
    if (inputs.is_none()) return std::nullopt;
    return copy_frame(nb::cast<std::vector<Input>>(inputs));
  }

  Pipeline& pipeline_;
  Stream stream_;
  nb::handle source_;
};

}  // namespace

void bind_running(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> without_gil;
  nb::class_<NativeRunner>(module, "Runner")
      .def(nb::init<const Path&, const Path&, const std::string&, const std::string&, bool>(),
           without_gil)
      .def("run", &NativeRunner::run)
      .def("submit", &NativeRunner::submit)
      .def("take", &NativeRunner::take)
      .def("inputs", &NativeRunner::inputs)
      .def("output_names", [](const NativeRunner& runner) { return runner.pipeline->outputs(); })
      .def("dropped", [](const NativeRunner& runner) { return runner.feed.dropped(); })
      .def(
          "finish", [](NativeRunner& runner) { runner.feed.finish(); }, without_gil)
      .def("close", [](NativeRunner& runner) { runner.feed.close(); }, without_gil);
  nb::class_<NativeStream>(module, "Stream")
      .def(nb::init<NativeRunner&>(), nb::keep_alive<1, 2>())
      .def("next", &NativeStream::next);
}

}  // namespace parapipe::python
