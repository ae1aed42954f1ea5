// Binds Runner. Every wait happens without the GIL, and takes it back only to look for Ctrl-C.
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <parapipe/error.h>
#include <parapipe/runner.h>

#include <memory>
#include <optional>

#include "bindings.h"

namespace parapipe::python {
namespace {

/// The Python half packs an array as its name, the name of its type, its shape and its bytes.
using Input = std::tuple<std::string, std::string, Shape, nb::ndarray<const uint8_t, nb::c_contig>>;
using Output = std::tuple<std::string, std::string, Shape, nb::ndarray<nb::numpy, uint8_t>>;

/// Makes a tensor that points into the array, which must outlive it. The tensor shares the
/// ownership of `token`, so the token's use count tells whether the tensor still exists.
Tensor borrow_tensor(const Input& input, const std::shared_ptr<void>& token) {
  const auto& [name, type_name, shape, bytes] = input;
  if (const std::optional<DType> type = dtype_from_name(type_name)) {
    Tensor tensor(*type, shape, {token, const_cast<uint8_t*>(bytes.data())});
    // The sizes differ for a type that ONNX packs several to a byte and NumPy does not.
    if (tensor.byte_size() == bytes.size()) return tensor;
  }
  throw InputError("input '" + name + "' has type " + type_name +
                   ", which is not one of ONNX's numbers or booleans");
}

Frame borrow_frame(const std::vector<Input>& inputs, const std::shared_ptr<void>& token = {}) {
  Frame frame;
  for (const Input& input : inputs) frame[std::get<0>(input)] = borrow_tensor(input, token);
  return frame;
}

/// For a frame that stays in flight after the call, since callers often refill one array.
Frame copy_frame(const std::vector<Input>& inputs) {
  Frame frame = borrow_frame(inputs);
  for (auto& [name, tensor] : frame) tensor = tensor.clone();
  return frame;
}

/// The arrays share the tensors' memory, and keep it alive.
std::vector<Output> to_python(const Frame& frame, const std::vector<std::string>& order) {
  std::vector<Output> outputs;
  for (const std::string& name : order) {
    const Tensor& tensor = frame.at(name);
    const nb::capsule owner(new Tensor(tensor),
                            [](void* held) noexcept { delete static_cast<Tensor*>(held); });
    const nb::ndarray<nb::numpy, uint8_t> bytes(tensor.data(), {tensor.byte_size()}, owner);
    outputs.emplace_back(name, dtype_name(tensor.type()), tensor.shape(), bytes);
  }
  return outputs;
}

class NativeRunner {
 public:
  NativeRunner(const std::filesystem::path& model, const std::filesystem::path& plan,
               const std::string& soc, const std::string& ort_library, bool drops)
      : runner(model, plan, {soc, ort_library, drops ? WhenFull::kDropOldest : WhenFull::kBlock}),
        output_names(runner.output_names()) {
    runner.set_wait_check(check_signals);
  }
  NativeRunner(const NativeRunner&) = delete;
  NativeRunner& operator=(const NativeRunner&) = delete;

  /// The workers must end before the arrays of abandoned frames are let go.
  ~NativeRunner() { runner.close(); }

  /// Reads the arrays in place. If Ctrl-C ends the wait, the frame goes on running, so its arrays
  /// are kept until the runner has let go of them. The tensors cannot simply own the arrays: a
  /// worker might then be the one to free them, which needs the GIL.
  std::vector<Output> run(const std::vector<Input>& inputs) {
    std::erase_if(abandoned_, [](const AbandonedFrame& frame) { return frame.in_use.expired(); });

    const auto token = std::make_shared<char>();
    Frame frame = borrow_frame(inputs, token);
    Frame outputs;
    try {
      const nb::gil_scoped_release release;
      outputs = runner.run(std::move(frame));
    } catch (const nb::python_error&) {
      abandoned_.push_back({token, inputs});
      throw;
    }
    return to_python(outputs, output_names);
  }

  void submit(const std::vector<Input>& inputs, uint64_t tag) {
    const nb::gil_scoped_release release;
    runner.submit(copy_frame(inputs), tag);
  }

  /// Returns the tag, the outputs, the error and whether the frame was dropped, or None at the end.
  nb::object take() {
    std::optional<Result> result;
    {
      const nb::gil_scoped_release release;
      result = runner.take();
    }
    if (!result) return nb::none();

    std::vector<Output> outputs;
    if (result->status == Result::Status::kDone) outputs = to_python(result->outputs, output_names);
    const bool is_dropped = result->status == Result::Status::kDropped;
    return nb::make_tuple(result->tag, outputs, result->error, is_dropped);
  }

  /// Returns each input's name, type, sizes and the names of its axes.
  nb::list inputs() const {
    nb::list all;
    for (const TensorInfo& input : runner.inputs()) {
      const std::string type_name(dtype_name(input.type));
      all.append(nb::make_tuple(input.name, type_name, input.shape, input.axis_names));
    }
    return all;
  }

  Runner runner;
  const std::vector<std::string> output_names;

 private:
  struct AbandonedFrame {
    std::weak_ptr<void> in_use;
    std::vector<Input> arrays;
  };
  std::vector<AbandonedFrame> abandoned_;
};

/// Runner::map() over a Python function that returns packed frames.
///
/// The function is passed to each call of next(), and is not kept in between. The garbage collector
/// cannot see a reference that is held here, so it could never free a cycle through it.
class NativeStream {
 public:
  explicit NativeStream(NativeRunner& owner)
      : owner_(owner), outputs_(owner.runner.map([this] { return fetch(); })) {}
  NativeStream(const NativeStream&) = delete;
  NativeStream& operator=(const NativeStream&) = delete;

  /// Returns the next frame's outputs, or None at the end.
  nb::object next(const nb::callable& source) {
    if (source_.is_valid()) throw InputError("this iterator is already running");

    source_ = source;
    std::optional<Frame> outputs;
    try {
      const nb::gil_scoped_release release;
      outputs = outputs_.next();
    } catch (...) {
      source_ = {};
      throw;
    }
    source_ = {};

    if (!outputs) return nb::none();
    return nb::cast(to_python(*outputs, owner_.output_names));
  }

 private:
  std::optional<Frame> fetch() const {
    const nb::gil_scoped_acquire acquire;
    const nb::object inputs = source_();
    if (inputs.is_none()) return std::nullopt;
    return copy_frame(nb::cast<std::vector<Input>>(inputs));
  }

  const NativeRunner& owner_;
  Runner::OrderedOutputs outputs_;
  /// Valid only during next().
  nb::handle source_;
};

}  // namespace

void bind_running(nb::module_& module) {
  using Path = std::filesystem::path;
  const nb::call_guard<nb::gil_scoped_release> without_gil;

  nb::class_<NativeRunner>(module, "Runner")
      .def(nb::init<const Path&, const Path&, const std::string&, const std::string&, bool>(),
           without_gil)
      .def("run", &NativeRunner::run)
      .def("submit", &NativeRunner::submit)
      .def("take", &NativeRunner::take)
      .def("inputs", &NativeRunner::inputs)
      .def("output_names", [](const NativeRunner& self) { return self.output_names; })
      .def("dropped", [](const NativeRunner& self) { return self.runner.dropped(); })
      .def(
          "finish", [](NativeRunner& self) { self.runner.finish(); }, without_gil)
      .def("close", [](NativeRunner& self) { self.runner.close(); }, without_gil);

  nb::class_<NativeStream>(module, "Stream")
      .def(nb::init<NativeRunner&>(), nb::keep_alive<1, 2>())
      .def("next", &NativeStream::next);
}

}  // namespace parapipe::python
