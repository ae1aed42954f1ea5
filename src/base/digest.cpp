#include "base/digest.h"

#include <fmt/format.h>
#include <xxhash.h>

namespace parapipe {

std::string Digest::text() const { return fmt::format("{:016x}{:016x}", high, low); }

Digest digest_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

DigestBuilder& DigestBuilder::add(const Digest& digest) {
  fields_.append(reinterpret_cast<const char*>(&digest), sizeof digest);
  return *this;
}

}  // namespace parapipe
