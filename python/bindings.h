// What the parts of the native module share. The Python half packs an array as its name, the name
// of its type, its shape and its bytes.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "base/base.h"
#include "base/dtype.h"

namespace parapipe::python {

namespace nb = nanobind;

using Input = std::tuple<std::string, std::string, Shape, nb::ndarray<const uint8_t, nb::c_contig>>;
using Output = std::tuple<std::string, std::string, Shape, nb::ndarray<nb::numpy, uint8_t>>;

/// The tensors point into the arrays, which must outlive them.
inline Frame borrow_frame(const std::vector<Input>& inputs) {
  Frame frame;
  for (const auto& [name, type_name, shape, bytes] : inputs) {
    const std::optional<DType> type = dtype_from_name(type_name);
    if (!type || byte_size(*type, shape) != bytes.size()) {
      refuse("input '{}' has type {}, which is not one of ONNX's numbers or booleans", name,
             type_name);
    }
    frame[name] = Tensor::borrow(*type, shape, const_cast<uint8_t*>(bytes.data()));
  }
  return frame;
}

inline std::vector<Output> to_python(const Frame& frame, const std::vector<std::string>& order) {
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

/// For a thread that waits without the GIL: throws if Ctrl-C was pressed.
inline void check_signals() {
  const nb::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void bind_running(nb::module_& module);
void bind_planning(nb::module_& module);

}  // namespace parapipe::python
