// A folder of results that are slow to compute and safe to lose. docs/cache.md describes it for
// users.
//
// Each entry is one file, named after its key, that holds a checksum and then the content. An entry
// is written under a temporary name and renamed, so a reader sees all of it or nothing, and several
// processes can share the folder without locks. The price is that two of them may do the same work
// at the same time. Whatever goes wrong with an entry, reading it only reports that it is missing,
// and the caller then computes it again.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/digest.h"
#include "base/files.h"

namespace parapipe {

/// Thread safe.
class DiskCache {
 public:
  /// With a limit of 0, nothing is read or written.
  DiskCache(Path folder, size_t limit_bytes);

  /// The cache that PARAPIPE_CACHE_DIR and PARAPIPE_CACHE_MB describe, or else the default one in
  /// the user's cache folder. Throws InputError if the size is not a number.
  static DiskCache from_environment();

  bool is_enabled() const { return !folder_.empty() && limit_bytes_ > 0; }

  /// The entry's content, or nothing if it is missing or damaged.
  std::optional<std::string> read(const Digest& key) const;

  /// Reads an entry whose size is known straight into `room`. Returns whether it was sound.
  bool read_into(const Digest& key, std::span<char> room) const;

  struct Entry {
    Digest key;
    std::string_view content;
  };

  /// Stores entries that are of use only together, in their order, and then removes the least
  /// recently used files until the folder is within its limit.
  /// This never throws for a folder that is full or unwritable: it warns once instead.
  void write(std::span<const Entry> entries) const;
  void write(const Digest& key, std::string_view content) const;

 private:
  Path file_of(const Digest& key) const;
  void write_entry(const Entry& entry) const;
  void evict() const;

  Path folder_;
  size_t limit_bytes_;
};

/// Where `tune` keeps plans if it is given no folder. They take long to make, so they are never
/// evicted. It is empty if the user has no cache folder.
Path folder_for_cached_plans();

}  // namespace parapipe
