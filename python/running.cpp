// Binds Runner. Every wait happens without the GIL, and takes it back only to look for Ctrl-C.
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <parapipe/deployment.h>
#include <parapipe/error.h>
#include <unistd.h>

#include <memory>
#include <optional>
#include <set>
#include <thread>

#include "arrays.h"
#include "bindings.h"
#include "frame_channel.h"

namespace parapipe::python {
namespace {

/// For a frame that stays in flight after the call, since callers often refill one array.
Frame copy_frame(const std::vector<Input>& inputs) {
  Frame frame = borrow_frame(inputs);
  for (auto& [name, tensor] : frame) tensor = tensor.clone();
  return frame;
}

/// Keeps a list of the objects of one class, so that they can be closed when the interpreter ends.
/// They must be made and destroyed with the GIL, which guards the list.
template <typename Object>
class Listed {
 public:
  Listed(const Listed&) = delete;
  Listed& operator=(const Listed&) = delete;

  static void close_all() {
    for (Listed* object : all()) static_cast<Object*>(object)->close();
  }

 private:
  friend Object;
  Listed() { all().insert(this); }
  ~Listed() { all().erase(this); }

  static std::set<Listed*>& all() {
    static std::set<Listed*> objects;
    return objects;
  }
};

class NativeRunner : public Listed<NativeRunner> {
 public:
  NativeRunner(Runner loaded, bool has_devices)
      : runner(std::move(loaded)), output_names(runner.output_names()), has_devices_(has_devices) {
    runner.set_wait_check(check_signals);
  }

  /// The workers must end before the arrays of abandoned frames are let go. One that is in a device
  /// needs the GIL to end.
  ~NativeRunner() {
    // The garbage collector may run inside a device's call, and closing would wait for that call.
    if (has_devices_ && is_called_into_python()) {
      std::thread([closing = std::move(runner)]() mutable { closing.close(); }).detach();
      return;
    }

    std::optional<WithoutGil> release;
    if (has_devices_) release.emplace();
    close();
  }

  void close() { runner.close(); }

  /// Reads the arrays in place. If Ctrl-C ends the wait, the frame goes on running, so its arrays
  /// are kept until the runner has let go of them. The tensors cannot simply own the arrays: a
  /// worker might then be the one to free them, which needs the GIL.
  std::vector<Output> run(const std::vector<Input>& inputs) {
    std::erase_if(abandoned_, [](const AbandonedFrame& frame) { return frame.in_use.expired(); });

    const auto token = std::make_shared<char>();

    // A device may keep the arrays that it is given, so those must own their memory.
    Frame frame = has_devices_ ? copy_frame(inputs) : borrow_frame(inputs, token);
    Frame outputs;
    try {
      const WithoutGil release;
      outputs = runner.run(std::move(frame));
    } catch (const nb::python_error&) {
      abandoned_.push_back({token, inputs});
      throw;
    }
    return to_python(outputs, output_names);
  }

  void submit(const std::vector<Input>& inputs, uint64_t tag) {
    const WithoutGil release;
    runner.submit(copy_frame(inputs), tag);
  }

  /// Returns the tag, the outputs, the error and whether the frame was dropped, or None at the end.
  nb::object take() {
    std::optional<Result> result;
    {
      const WithoutGil release;
      result = runner.take();
    }
    if (!result) return nb::none();

    std::vector<Output> outputs;
    if (result->status == Result::Status::kDone) outputs = to_python(result->outputs, output_names);
    const bool is_dropped = result->status == Result::Status::kDropped;
    return nb::make_tuple(result->tag, outputs, result->error, is_dropped);
  }

  Runner runner;
  const std::vector<std::string> output_names;

 private:
  struct AbandonedFrame {
    std::weak_ptr<void> in_use;
    std::vector<Input> arrays;
  };
  std::vector<AbandonedFrame> abandoned_;
  const bool has_devices_;
};

/// Returns each tensor's name, type, sizes and the names of its axes.
nb::list described(const std::vector<TensorInfo>& tensors) {
  nb::list all;
  for (const auto& [name, type, shape, axis_names] : tensors) {
    all.append(nb::make_tuple(name, std::string(dtype_name(type)), shape, axis_names));
  }
  return all;
}

/// In the order of the fields of Python's ModelMetadata.
nb::tuple described(const ModelMetadata& about) {
  return nb::make_tuple(about.producer_name, about.domain, about.description, about.graph_name,
                        about.graph_description, about.version, about.custom);
}

Devices devices_of(const std::vector<NativeDevice>& attached) {
  Devices devices;
  for (const NativeDevice& native : attached) devices.push_back(native.device);
  return devices;
}

WhenFull rule_for(bool drops) { return drops ? WhenFull::kDropOldest : WhenFull::kBlock; }

Runner load_runner(const std::filesystem::path& model, const std::filesystem::path& plan,
                   const RunnerOptions& options, const Devices& devices,
                   const std::vector<int>& cores) {
  const WithoutGil release;
  return {model, plan, options, devices, cores};
}

/// Returns the runners by their streams' names. Each keeps alive all that it needs.
nb::dict load_deployment(const std::filesystem::path& file, const std::string& soc,
                         const std::string& ort_library, std::optional<bool> drops,
                         const std::vector<NativeDevice>& devices, const std::vector<int>& cores) {
  DeploymentOptions options{
      .soc = soc, .ort_library = ort_library, .devices = devices_of(devices), .cores = cores};
  if (drops) options.when_full = rule_for(*drops);

  std::optional<Deployment> deployment;
  {
    const WithoutGil release;
    deployment.emplace(file, options);
  }
  nb::dict runners;
  for (const std::string& name : deployment->stream_names()) {
    auto* runner = new NativeRunner(std::move((*deployment)[name]), !devices.empty());
    runners[nb::cast(name)] = nb::cast(runner, nb::rv_policy::take_ownership);
  }
  return runners;
}

/// The end of a channel at which the Python thread answers.
class NativeSupplier {
 public:
  explicit NativeSupplier(std::shared_ptr<FrameChannel> channel) : channel_(std::move(channel)) {}

  bool wait_for_request() {
    const WithoutGil release;
    return channel_->wait_for_request();
  }

  void give(const std::vector<Input>& inputs) {
    const WithoutGil release;
    channel_->answer({copy_frame(inputs)});
  }

  void give_error(const std::string& problem) { channel_->answer({std::nullopt, problem}); }

  void end() { channel_->answer({}); }

 private:
  std::shared_ptr<FrameChannel> channel_;
};

/// Runner::map() over the frames that a NativeSupplier gives.
class NativeStream : public Listed<NativeStream> {
 public:
  explicit NativeStream(NativeRunner& owner)
      : owner_(owner),
        outputs_(owner.runner.map([channel = channel_] { return channel->request(); })) {}

  ~NativeStream() { close(); }

  NativeSupplier supplier() const { return NativeSupplier(channel_); }

  /// Returns the next frame's outputs, or None at the end.
  nb::object next() {
    if (process_ == ::getpid() && is_running_) throw InputError("this iterator is already running");

    is_running_ = true;
    std::optional<Frame> outputs;
    try {
      const WithoutGil release;
      outputs = outputs_.next();
    } catch (...) {
      is_running_ = false;
      throw;
    }
    is_running_ = false;

    if (!outputs) return nb::none();
    return nb::cast(to_python(*outputs, owner_.output_names));
  }

  /// In a forked child, the channel's lock may be held by a thread that is gone.
  void close() {
    if (process_ == ::getpid()) channel_->close();
  }

 private:
  const NativeRunner& owner_;
  const pid_t process_ = ::getpid();
  std::shared_ptr<FrameChannel> channel_ = std::make_shared<FrameChannel>();
  Runner::OrderedOutputs outputs_;
  bool is_running_ = false;
};

}  // namespace

void bind_running(nb::module_& module) {
  using Path = std::filesystem::path;
  const nb::call_guard<WithoutGil> without_gil;

  nb::class_<NativeRunner>(module, "Runner")
      .def("__init__",
           [](NativeRunner* self, const Path& model, const Path& plan, const std::string& soc,
              const std::string& ort_library, bool drops, const std::vector<NativeDevice>& devices,
              const std::vector<int>& cores) {
             const RunnerOptions options{soc, ort_library, rule_for(drops)};
             new (self) NativeRunner(load_runner(model, plan, options, devices_of(devices), cores),
                                     !devices.empty());
           })
      .def("run", &NativeRunner::run)
      .def("submit", &NativeRunner::submit)
      .def("take", &NativeRunner::take)
      .def("inputs", [](const NativeRunner& self) { return described(self.runner.inputs()); })
      .def("outputs", [](const NativeRunner& self) { return described(self.runner.outputs()); })
      .def("metadata", [](const NativeRunner& self) { return described(self.runner.metadata()); })
      .def("output_names", [](const NativeRunner& self) { return self.output_names; })
      .def("dropped", [](const NativeRunner& self) { return self.runner.dropped(); })
      .def(
          "finish", [](NativeRunner& self) { self.runner.finish(); }, without_gil)
      .def(
          "stats", [](const NativeRunner& self) { return self.runner.stats(); }, without_gil)
      .def("close", &NativeRunner::close, without_gil);
  module.def("load_deployment", &load_deployment);
  module.def("tuned_plans", [](const Path& model, const std::vector<NativeDevice>& devices) {
    const Path folder = tuned_plans(model, devices_of(devices));
    return folder.empty() ? std::nullopt : std::optional(folder);
  });

  nb::class_<NativeStream>(module, "Stream")
      .def(nb::init<NativeRunner&>(), nb::keep_alive<1, 2>())
      .def("supplier", &NativeStream::supplier)
      .def("next", &NativeStream::next);

  nb::class_<NativeSupplier>(module, "Supplier")
      .def("wait_for_request", &NativeSupplier::wait_for_request)
      .def("give", &NativeSupplier::give)
      .def("give_error", &NativeSupplier::give_error)
      .def("end", &NativeSupplier::end);
}

void close_all_runners() {
  NativeRunner::close_all();
  NativeStream::close_all();
}

}  // namespace parapipe::python
