// Names for content: equal bytes have equal digests. The cache and the store of weights rely on it.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace parapipe {

/// A 128-bit XXH3 hash. It is quick enough to cover all of a model's weights at every start, and
/// wide enough that accidents do not collide. It is no defence against someone who forges content.
struct Digest {
  uint64_t high = 0;
  uint64_t low = 0;

  /// 32 hexadecimal digits.
  std::string text() const;

  auto operator<=>(const Digest&) const = default;
};

Digest digest_of(std::string_view bytes);

/// The digest of a sequence of fields. Each field is hashed by itself, so "ab", "c" and "a", "bc"
/// give different results.
class DigestBuilder {
 public:
  DigestBuilder& add(std::string_view bytes) { return add(digest_of(bytes)); }
  DigestBuilder& add(int64_t number) { return add(Digest{0, static_cast<uint64_t>(number)}); }
  DigestBuilder& add(const Digest& digest);

  Digest result() const { return digest_of(fields_); }

 private:
  std::string fields_;
};

}  // namespace parapipe
