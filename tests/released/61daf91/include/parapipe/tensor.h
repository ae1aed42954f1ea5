#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace parapipe {

/// Element types, numbered as in ONNX. A model may use ONNX's other fixed-size types too, such as
/// the 8-bit floats; cast their numbers.
enum class DType : int {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
};

using Shape = std::vector<int64_t>;

/// A dense row-major array. Copies share the elements, which live as long as any copy does.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates the elements and leaves them unset. Throws InputError for an impossible shape.
  Tensor(DType type, Shape shape);
  /// Uses `elements` in place, and shares their ownership.
  Tensor(DType type, Shape shape, std::shared_ptr<void> elements);

  /// Uses the caller's own memory in place, which must outlive every use of the tensor.
  static Tensor borrow(DType type, Shape shape, void* elements) {
    return {type, std::move(shape), {std::shared_ptr<void>(), elements}};
  }

  DType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  /// The number of elements.
  size_t size() const { return size_; }
  size_t byte_size() const;

  template <typename Element = void>
  Element* data() const {
    return static_cast<Element*>(elements_.get());
  }

 private:
  DType type_ = DType::kFloat32;
  Shape shape_{0};
  size_t size_ = 0;
  std::shared_ptr<void> elements_;
};

/// A model's inputs or outputs for one frame, by name.
using Frame = std::map<std::string, Tensor>;

}  // namespace parapipe
