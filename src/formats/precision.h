// The type of number in which a processor computes.
#pragma once

#include <array>
#include <string_view>

namespace parapipe {

enum class Precision {
  /// The model's own types.
  kExact,
  /// These two are 16 bits wide. The first has more digits, and the second has float32's range.
  kFp16,
  kBf16,
};

/// What a file's "precision" field calls each of them.
inline constexpr auto kPrecisionNames = std::to_array<std::string_view>({"exact", "fp16", "bf16"});

inline std::string_view name_of(Precision precision) {
  return kPrecisionNames[static_cast<int>(precision)];
}

}  // namespace parapipe
