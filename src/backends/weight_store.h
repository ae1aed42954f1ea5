// Holds each weight once, however many parts, lanes, candidates and runners use it.
#pragma once

#include <parapipe/tensor.h>

#include <functional>
#include <memory>
#include <span>

#include "backends/memory_pool.h"
#include "base/digest.h"
#include "base/shared_objects.h"

namespace parapipe {

/// Weights are found by the digest of their bytes, and lie in the pool's huge pages. A weight is
/// freed when its last user lets go of it. Nobody may write to one. Thread safe.
class WeightStore {
 public:
  explicit WeightStore(MemoryPool& pool) : pool_(pool) {}

  /// The store's copy of this weight.
  Tensor share(const Tensor& weight);

  /// The bytes that have this digest. If nobody holds them yet, `fill` is given room for them. It
  /// returns whether it could fill it, and the result is null if not.
  std::shared_ptr<void> find(const Digest& digest, size_t bytes,
                             const std::function<bool(std::span<char> room)>& fill);

 private:
  MemoryPool& pool_;
  SharedObjects<Digest, void> weights_;
};

}  // namespace parapipe
