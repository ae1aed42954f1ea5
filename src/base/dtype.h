// The element types of tensors: their names and sizes, and access to elements whose type is known
// only at run time.
#pragma once

#include <parapipe/tensor.h>

#include <optional>
#include <string>
#include <string_view>

namespace parapipe {

/// Describes one element type.
struct DTypeInfo {
  DType type;
  std::string_view name;
  int bits;
  /// NumPy's letter for the kind of type: f (float), i (signed), u (unsigned), b (boolean) or c
  /// (complex). It is V, for raw bytes, if NumPy has no such type.
  char kind;
};

/// The element type and shape of a tensor, without its values.
struct TensorType {
  DType type;
  Shape shape;
};

/// Looks up a type by its number in ONNX. Returns null for strings and for unknown numbers.
const DTypeInfo* find_dtype(int onnx_number);
/// Returns the description of a type. Throws InputError if the type is not supported.
const DTypeInfo& info(DType type);
std::optional<DType> dtype_from_numpy(char kind, int bytes);

/// Returns the number of bytes that such a tensor takes. Throws InputError if a size is negative or
/// the total is impossibly large.
size_t byte_size(DType type, const Shape& shape);

/// Returns whether element() and set_element() work on this type.
bool is_arithmetic(DType type);
bool is_floating(DType type);
/// These read and write one element by its position in the flattened tensor. They check the type on
/// every call, so they are too slow for a hot loop.
double element(const Tensor& tensor, size_t index);
void set_element(const Tensor& tensor, size_t index, double value);

/// Returns a tensor that owns a copy of the bytes at `source`.
Tensor copy_of(DType type, const Shape& shape, const void* source);
std::string_view bytes_of(const Tensor& tensor);

/// Formats a shape for messages, as in "1x3x224x224" or "scalar".
std::string shape_text(const Shape& shape);

}  // namespace parapipe
