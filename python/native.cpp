// The thin native half of the Python package; parapipe/__init__.py is the interface.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "api/setup.h"
#include "engine/memory_pool.h"
#include "runtime/stream.h"
#include "tensor/dtype.h"

namespace nb = nanobind;

namespace parapipe {
namespace {

/// An array as its name, its type's name, its shape and its bytes.
using Input = std::tuple<std::string, std::string, Shape, nb::ndarray<const uint8_t, nb::c_contig>>;
using Output = std::tuple<std::string, std::string, Shape, nb::ndarray<nb::numpy, uint8_t>>;

/// The tensors point into the arrays, which must outlive them.
Frame borrow_frame(const std::vector<Input>& inputs) {
  Frame frame;
  for (const auto& [name, type_name, shape, bytes] : inputs) {
    const std::optional<DType> type = dtype_from_name(type_name);
    if (!type || byte_size(*type, shape) != bytes.size()) {
      refuse("input '{}' has type {}, which is not one of ONNX's numbers or booleans", name,
             type_name);
    }
    frame[name] =
        Tensor(*type, shape, {std::shared_ptr<void>(), const_cast<uint8_t*>(bytes.data())});
  }
  return frame;
}

std::vector<Output> to_python(const Frame& frame, const std::vector<std::string>& order) {
  std::vector<Output> outputs;
  for (const std::string& name : order) {
    const Tensor& tensor = frame.at(name);
    const nb::capsule owner(new Tensor(tensor),
                            [](void* held) noexcept { delete static_cast<Tensor*>(held); });
    outputs.emplace_back(
        name, info(tensor.type()).name, tensor.shape(),
        nb::ndarray<nb::numpy, uint8_t>(tensor.data(), {tensor.byte_size()}, owner));
  }
  return outputs;
}

struct NativeRunner {
  NativeRunner(const Path& model, const Path& plan, const std::string& soc,
               const std::string& ort_library) {
    const Platform platform{soc, ort_library};
    const BoundPlan bound = bind_plan(model, plan, platform);
    input_names = names_of(bound.model.inputs);
    output_names = bound.model.outputs;
    pipeline = start(bound, platform);
  }

  std::vector<Output> run(const std::vector<Input>& inputs) const {
    Frame frame = borrow_frame(inputs);
    {
      const nb::gil_scoped_release release;
      frame = outputs_or_throw(pipeline->take(pipeline->submit(std::move(frame))));
    }
    return to_python(frame, output_names);
  }

  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  std::unique_ptr<Pipeline> pipeline;
};

/// Waits without the GIL, and takes it back to fetch a frame or to look for Ctrl-C. It holds no
/// Python object between calls, which the garbage collector could not see.
class NativeStream {
 public:
  explicit NativeStream(NativeRunner& runner)
      : runner_(runner), stream_(*runner.pipeline, [this] { return fetch(); }, check_signals) {}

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
    return nb::cast(to_python(outputs_or_throw(std::move(*outcome)), runner_.output_names));
  }

 private:
  std::optional<Frame> fetch() const {
    const nb::gil_scoped_acquire acquire;
    const nb::object inputs = source_();
    if (inputs.is_none()) return std::nullopt;
    const auto arrays = nb::cast<std::vector<Input>>(inputs);
    Frame frame = borrow_frame(arrays);
    // Callers fill one array again and again while earlier frames are in flight.
    for (auto& [name, tensor] : frame) tensor = memory_pool::copy(tensor);
    return frame;
  }

  static void check_signals() {
    const nb::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }

  NativeRunner& runner_;
  Stream stream_;
  nb::handle source_;
};

}  // namespace
}  // namespace parapipe

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares the parameter
NB_MODULE(_native, module) {
  using namespace parapipe;
  nb::set_leak_warnings(false);  // a runner may well be open when the interpreter ends
  const nb::exception<Error> error(module, "Error");
  const nb::exception<InputError> input_error(module, "InputError",
                                              nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  const nb::exception<RunError> run_error(module, "RunError",
                                          nb::make_tuple(error, nb::handle(PyExc_RuntimeError)));

  const nb::call_guard<nb::gil_scoped_release> without_gil;
  nb::class_<NativeRunner>(module, "Runner")
      .def(nb::init<const Path&, const Path&, const std::string&, const std::string&>(),
           without_gil)
      .def("run", &NativeRunner::run)
      .def_ro("input_names", &NativeRunner::input_names)
      .def_ro("output_names", &NativeRunner::output_names)
      .def("close", [](NativeRunner& runner) { runner.pipeline->close(); }, without_gil);
  nb::class_<NativeStream>(module, "Stream")
      .def(nb::init<NativeRunner&>(), nb::keep_alive<1, 2>())
      .def("next", &NativeStream::next);
}
