#include "base/disk_cache.h"

#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <vector>

#include "base/base.h"
#include "base/environment.h"
#include "base/warning.h"

namespace parapipe {
namespace {

constexpr size_t kBytesPerMegabyte = 1'000'000;
constexpr size_t kDefaultLimitMb = 2000;

/// Every write looks at every file. Counting a small file as this large keeps their number, and so
/// that time, in proportion to the limit.
constexpr size_t kSmallestCountedBytes = 128'000;

/// The user may name a folder that holds other things too, and those must never be removed.
constexpr std::string_view kEntryExtension = ".piece";
constexpr std::string_view kUnfinishedPrefix = ".partial-";

/// It covers the key, so that an entry under another's name does not pass.
Digest checksum_of(const Digest& key, std::string_view content) {
  return DigestBuilder().add(key).add(content).result();
}

size_t counted_bytes(size_t file_bytes) { return std::max(file_bytes, kSmallestCountedBytes); }

/// The time of a file's last change stands for that of its last use. Returns whether it exists.
bool mark_as_used(const Path& file) {
  std::error_code error;
  std::filesystem::last_write_time(file, std::filesystem::file_time_type::clock::now(), error);
  return !error;
}

Path default_cache_folder(const char* contents) {
  const Path chosen = environment_variable("XDG_CACHE_HOME");
  if (chosen.is_absolute()) return chosen / "parapipe" / contents;

  const Path home = environment_variable("HOME");
  return home.empty() ? Path() : home / ".cache/parapipe" / contents;
}

}  // namespace

DiskCache::DiskCache(Path folder, size_t limit_bytes)
    : folder_(std::move(folder)), limit_bytes_(limit_bytes) {}

DiskCache DiskCache::from_environment() {
  uint32_t limit_mb = kDefaultLimitMb;
  if (const std::string text = environment_variable("PARAPIPE_CACHE_MB"); !text.empty()) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), limit_mb);
    if (error != std::errc() || *end != '\0') {
      refuse("PARAPIPE_CACHE_MB must be a whole number of megabytes, like 500, and is '{}'", text);
    }
  }

  const Path chosen = environment_variable("PARAPIPE_CACHE_DIR");
  return {chosen.empty() ? default_cache_folder("pieces") : std::filesystem::absolute(chosen),
          limit_mb * kBytesPerMegabyte};
}

Path folder_for_cached_plans() {
  const Path chosen = environment_variable("PARAPIPE_CACHE_DIR");
  return chosen.empty() ? default_cache_folder("plans") : absolute(chosen / "plans");
}

Path DiskCache::file_of(const Digest& key) const {
  return folder_ / key.text().append(kEntryExtension);
}

std::optional<std::string> DiskCache::read(const Digest& key) const {
  std::error_code missing;
  const size_t file_bytes = std::filesystem::file_size(file_of(key), missing);
  if (missing || file_bytes < sizeof(Digest) || file_bytes > limit_bytes_) return std::nullopt;

  std::string content(file_bytes - sizeof(Digest), '\0');
  if (!read_into(key, content)) return std::nullopt;
  return content;
}

bool DiskCache::read_into(const Digest& key, std::span<char> room) const {
  if (limit_bytes_ == 0 || folder_.empty()) return false;

  std::ifstream file(file_of(key), std::ios::binary);
  Digest checksum;
  file.read(reinterpret_cast<char*>(&checksum), sizeof checksum);
  file.read(room.data(), std::ssize(room));
  if (!file || checksum != checksum_of(key, {room.data(), room.size()})) return false;

  mark_as_used(file_of(key));
  return true;
}

void DiskCache::write(const Digest& key, std::string_view content) const {
  const Entry entry{key, content};
  write({&entry, 1});
}

void DiskCache::write(std::span<const Entry> entries) const {
  if (limit_bytes_ == 0) return;

  try {
    size_t needed_bytes = 0;
    for (const Entry& entry : entries) {
      needed_bytes += counted_bytes(sizeof(Digest) + entry.content.size());
    }
    if (needed_bytes > limit_bytes_) {
      fail("this model needs {} MB, and PARAPIPE_CACHE_MB allows {}",
           needed_bytes / kBytesPerMegabyte + 1, limit_bytes_ / kBytesPerMegabyte);
    }
    if (folder_.empty()) fail("neither HOME nor PARAPIPE_CACHE_DIR is set");

    // The entries hold the user's weights, which other users of the machine must not read.
    if (std::filesystem::create_directories(folder_)) ::chmod(folder_.c_str(), S_IRWXU);
    for (const Entry& entry : entries) write_entry(entry);
  } catch (const std::runtime_error& error) {
    warn_once("cache", fmt::format("compiled pieces cannot be cached, so every start compiles them "
                                   "again: {}. PARAPIPE_CACHE_DIR names another folder, and "
                                   "PARAPIPE_CACHE_MB=0 turns the cache off",
                                   error.what()));
  }
  evict();
}

void DiskCache::write_entry(const Entry& entry) const {
  // Candidates share most of their weights, so most entries are there already. Reading one is
  // cheaper than writing it, spares a board's flash memory, and shows whether it is damaged.
  if (read(entry.key) == entry.content) return;

  const Digest checksum = checksum_of(entry.key, entry.content);
  std::string bytes(reinterpret_cast<const char*>(&checksum), sizeof checksum);
  write_file(file_of(entry.key), bytes.append(entry.content));
}

void DiskCache::evict() const {
  struct CachedFile {
    std::filesystem::file_time_type last_used;
    size_t bytes;
    Path path;
  };

  std::vector<CachedFile> files;
  size_t total_bytes = 0;
  std::error_code gone;  // another process may remove any file at any moment
  for (const auto& file : std::filesystem::directory_iterator(folder_, gone)) {
    const std::string name = file.path().filename();
    if (!name.ends_with(kEntryExtension) && !name.starts_with(kUnfinishedPrefix)) continue;

    const size_t bytes = counted_bytes(file.file_size(gone));
    if (gone) continue;
    files.push_back({file.last_write_time(gone), bytes, file.path()});
    total_bytes += bytes;
  }

  std::ranges::sort(files, {}, &CachedFile::last_used);
  for (const CachedFile& file : files) {
    if (total_bytes <= limit_bytes_) break;
    std::filesystem::remove(file.path, gone);
    total_bytes -= file.bytes;
  }
}

}  // namespace parapipe
