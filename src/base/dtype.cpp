#include "base/dtype.h"

#include <fmt/ranges.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/base.h"

namespace parapipe {
namespace {

constexpr auto kTypes = std::to_array<DTypeInfo>({
    {DType::kFloat32, "float32", 32, 'f'},
    {DType::kUint8, "uint8", 8, 'u'},
    {DType::kInt8, "int8", 8, 'i'},
    {DType::kUint16, "uint16", 16, 'u'},
    {DType::kInt16, "int16", 16, 'i'},
    {DType::kInt32, "int32", 32, 'i'},
    {DType::kInt64, "int64", 64, 'i'},
    {DType::kBool, "bool", 8, 'b'},
    {DType::kFloat16, "float16", 16, 'f'},
    {DType::kFloat64, "float64", 64, 'f'},
    {DType::kUint32, "uint32", 32, 'u'},
    {DType::kUint64, "uint64", 64, 'u'},
    {DType{14}, "complex64", 64, 'c'},
    {DType{15}, "complex128", 128, 'c'},
    {DType::kBfloat16, "bfloat16", 16, 'V'},
    {DType{17}, "float8e4m3fn", 8, 'V'},
    {DType{18}, "float8e4m3fnuz", 8, 'V'},
    {DType{19}, "float8e5m2", 8, 'V'},
    {DType{20}, "float8e5m2fnuz", 8, 'V'},
    {DType{21}, "uint4", 4, 'V'},
    {DType{22}, "int4", 4, 'V'},
    {DType{23}, "float4e2m1", 4, 'V'},
    {DType{24}, "float8e8m0", 8, 'V'},
    {DType{25}, "uint2", 2, 'V'},
    {DType{26}, "int2", 2, 'V'},
});

#ifdef __aarch64__
using Float16 = __fp16;  // GCC 12, which builds the packages, has no _Float16 in C++ on Arm
#else
using Float16 = _Float16;
#endif

/// A bfloat16 is the upper half of a float32.
struct Bfloat16 {
  explicit Bfloat16(double value)
      : bits(static_cast<uint16_t>(std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16)) {}
  explicit operator double() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

/// Calls `use` with the tensor's elements as a pointer to their C++ type.
template <typename Use>
auto with_elements(const Tensor& tensor, Use use) {
  switch (tensor.type()) {
    case DType::kFloat32:
      return use(tensor.data<float>());
    case DType::kFloat64:
      return use(tensor.data<double>());
    case DType::kFloat16:
      return use(tensor.data<Float16>());
    case DType::kBfloat16:
      return use(tensor.data<Bfloat16>());
    case DType::kBool:
    case DType::kUint8:
      return use(tensor.data<uint8_t>());
    case DType::kUint16:
      return use(tensor.data<uint16_t>());
    case DType::kUint32:
      return use(tensor.data<uint32_t>());
    case DType::kUint64:
      return use(tensor.data<uint64_t>());
    case DType::kInt8:
      return use(tensor.data<int8_t>());
    case DType::kInt16:
      return use(tensor.data<int16_t>());
    case DType::kInt32:
      return use(tensor.data<int32_t>());
    case DType::kInt64:
      return use(tensor.data<int64_t>());
  }
  throw std::logic_error("internal error: elements of this type cannot be read");
}

}  // namespace

const DTypeInfo* find_dtype(int onnx_number) {
  const auto found = std::ranges::find(kTypes, DType{onnx_number}, &DTypeInfo::type);
  return found == kTypes.end() ? nullptr : &*found;
}

const DTypeInfo& info(DType type) {
  const DTypeInfo* found = find_dtype(static_cast<int>(type));
  if (found == nullptr) refuse("ONNX element type {} is not supported", static_cast<int>(type));
  return *found;
}

std::optional<DType> dtype_from_name(std::string_view name) {
  const auto found = std::ranges::find(kTypes, name, &DTypeInfo::name);
  return found == kTypes.end() ? std::nullopt : std::optional(found->type);
}

std::optional<DType> dtype_from_numpy(char kind, int bytes) {
  for (const DTypeInfo& entry : kTypes) {
    if (kind != 'V' && entry.kind == kind && entry.bits / 8 == bytes) return entry.type;
  }
  return std::nullopt;
}

size_t byte_size(DType type, const Shape& shape) {
  constexpr int64_t kMostBits = int64_t{1} << 60;
  int64_t bits = info(type).bits;
  for (const int64_t size : shape) {
    if (size < 0 || size > kMostBits / bits) {
      refuse("the shape {} is impossible", shape_text(shape));
    }
    bits *= std::max<int64_t>(size, 1);
  }
  return contains(shape, 0) ? 0 : (bits + 7) / 8;
}

bool is_floating(DType type) { return info(type).kind == 'f' || type == DType::kBfloat16; }

bool is_arithmetic(DType type) {
  return is_floating(type) || contains(std::string_view("iub"), info(type).kind);
}

double element(const Tensor& tensor, size_t index) {
  return with_elements(tensor, [&](auto* all) { return static_cast<double>(all[index]); });
}

void set_element(const Tensor& tensor, size_t index, double value) {
  with_elements(tensor, [&]<typename T>(T* all) { all[index] = static_cast<T>(value); });
}

Tensor copy_of(DType type, const Shape& shape, const void* source) {
  Tensor tensor(type, shape);
  if (tensor.size() > 0) std::memcpy(tensor.data(), source, tensor.byte_size());
  return tensor;
}

std::string_view bytes_of(const Tensor& tensor) {
  return {tensor.data<char>(), tensor.byte_size()};
}

std::string shape_text(const Shape& shape) {
  return shape.empty() ? "scalar" : fmt::format("{}", fmt::join(shape, "x"));
}

}  // namespace parapipe
