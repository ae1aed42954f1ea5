// Tensors in the packed form of parapipe/_arrays.py: a name, the name of a type, a shape and bytes.
#pragma once

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <parapipe/error.h>
#include <parapipe/tensor.h>

#include "gil.h"

namespace parapipe::python {

/// The Python half packs an array as its name, the name of its type, its shape and its bytes.
using Input = std::tuple<std::string, std::string, Shape, nb::ndarray<const uint8_t, nb::c_contig>>;

/// Makes a tensor that points into the array, which must outlive it. The tensor shares the
/// ownership of `token`, so the token's use count tells whether the tensor still exists.
inline Tensor borrow_tensor(const Input& input, const std::shared_ptr<void>& token) {
  const auto& [name, type_name, shape, bytes] = input;
  if (const std::optional<DType> type = dtype_from_name(type_name)) {
    Tensor tensor(*type, shape, {token, const_cast<uint8_t*>(bytes.data())});
    // The sizes differ for a type that ONNX packs several to a byte and NumPy does not.
    if (tensor.byte_size() == bytes.size()) return tensor;
  }
  throw InputError("input '" + name + "' has type " + type_name +
                   ", which is not one of ONNX's numbers or booleans");
}

inline Frame borrow_frame(const std::vector<Input>& inputs,
                          const std::shared_ptr<void>& token = {}) {
  Frame frame;
  for (const Input& input : inputs) frame[std::get<0>(input)] = borrow_tensor(input, token);
  return frame;
}

using Output = std::tuple<std::string, std::string, Shape, nb::ndarray<nb::numpy, uint8_t>>;

/// The array shares the tensor's memory, and keeps it alive.
inline Output to_python(const std::string& name, const Tensor& tensor) {
  const nb::capsule owner(new Tensor(tensor),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const nb::ndarray<nb::numpy, uint8_t> bytes(tensor.data(), {tensor.byte_size()}, owner);
  return {name, std::string(dtype_name(tensor.type())), tensor.shape(), bytes};
}

inline std::vector<Output> to_python(const Frame& frame) {
  std::vector<Output> arrays;
  for (const auto& [name, tensor] : frame) arrays.push_back(to_python(name, tensor));
  return arrays;
}

inline std::vector<Output> to_python(const Frame& frame, const std::vector<std::string>& order) {
  std::vector<Output> arrays;
  arrays.reserve(order.size());
  for (const std::string& name : order) arrays.push_back(to_python(name, frame.at(name)));
  return arrays;
}

}  // namespace parapipe::python
