#include <parapipe/tensor.h>

#include <functional>
#include <new>
#include <numeric>

#include "base/dtype.h"

namespace parapipe {
namespace {

std::shared_ptr<void> allocate(size_t bytes) {
  static constexpr std::align_val_t kCacheLine{64};
  return {::operator new(bytes, kCacheLine), [](void* at) { ::operator delete(at, kCacheLine); }};
}

}  // namespace

std::string_view dtype_name(DType type) { return info(type).name; }

Tensor::Tensor(DType type, Shape shape) : Tensor(type, std::move(shape), nullptr) {
  elements_ = allocate(byte_size());
}

Tensor::Tensor(DType type, Shape shape, std::shared_ptr<void> elements)
    : type_(type), shape_(std::move(shape)), elements_(std::move(elements)) {
  if (byte_size() > 0) {
    size_ = std::accumulate(shape_.begin(), shape_.end(), size_t{1}, std::multiplies<>());
  }
}

size_t Tensor::byte_size() const { return parapipe::byte_size(type_, shape_); }

}  // namespace parapipe
