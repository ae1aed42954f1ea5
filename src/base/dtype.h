// What each element type is, and reading and writing elements whatever their type.
#pragma once

#include <parapipe/tensor.h>

#include <optional>
#include <string>
#include <string_view>

namespace parapipe {

struct DTypeInfo {
  DType type;
  std::string_view name;
  int bits;
  /// NumPy's letter for the kind: f, i, u, b or c; V for a type that NumPy lacks.
  char kind;
};

struct TensorType {
  DType type;
  Shape shape;
};

/// Null for strings and for numbers that ONNX does not define.
const DTypeInfo* find_dtype(int onnx_number);
const DTypeInfo& info(DType type);
std::optional<DType> dtype_from_numpy(char kind, int bytes);

/// The bytes that such a tensor takes. Throws InputError for an impossible shape.
size_t byte_size(DType type, const Shape& shape);

/// Whether element() and set_element() work on this type.
bool is_arithmetic(DType type);
bool is_floating(DType type);
double element(const Tensor& tensor, size_t index);
void set_element(const Tensor& tensor, size_t index, double value);

/// A tensor with its own copy of the bytes at `source`.
Tensor copy_of(DType type, const Shape& shape, const void* source);
std::string_view bytes_of(const Tensor& tensor);

/// "1x3x224x224", or "scalar".
std::string shape_text(const Shape& shape);

}  // namespace parapipe
