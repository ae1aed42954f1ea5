#include "backends/weight_store.h"

#include <algorithm>

#include "base/dtype.h"

namespace parapipe {

Tensor WeightStore::share(const Tensor& weight) {
  const std::string_view bytes = bytes_of(weight);
  const auto copy = [&](std::span<char> room) {
    std::ranges::copy(bytes, room.begin());
    return true;
  };
  return {weight.type(), weight.shape(), find(digest_of(bytes), bytes.size(), copy)};
}

std::shared_ptr<void> WeightStore::find(const Digest& digest, size_t bytes,
                                        const std::function<bool(std::span<char>)>& fill) {
  return weights_.get(digest, [&] {
    const std::shared_ptr<void> block = pool_.block(bytes);
    return fill({static_cast<char*>(block.get()), bytes}) ? block : nullptr;
  });
}

}  // namespace parapipe
