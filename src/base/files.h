// Reading files with clear errors, and writing them whole or not at all.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace parapipe {

using Path = std::filesystem::path;

/// The content of a file or pipe. Throws InputError if it is missing, empty or over `most_bytes`.
std::string read_file(const Path& path, size_t most_bytes);

/// The content of a small system file, or nothing if it cannot be read.
std::optional<std::string> read_if_present(const Path& path);

/// Its first line, or nothing at all; and the number that it starts with.
std::string read_line(const Path& path);
std::optional<double> read_number(const Path& path);

/// What a system folder holds, in order; nothing if it is not there.
std::vector<Path> folders_in(const Path& path);

/// A file mapped into memory, read-only. The mapping lasts as long as any copy of `data`.
struct MappedFile {
  std::shared_ptr<const char> data;
  size_t size = 0;

  std::string_view view() const { return {data.get(), size}; }
};
/// Throws InputError unless `path` is a readable regular file.
MappedFile map_file(const Path& path);

/// Output files that appear together. `add` writes beside the target and `commit` renames, so a
/// full disk or a kill leaves earlier files whole. Anything not committed is removed.
class OutputFiles {
 public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles&) = delete;
  OutputFiles& operator=(const OutputFiles&) = delete;
  ~OutputFiles();

  /// Creates missing folders. Throws InputError for a bad path and RunError for a failed write.
  void add(const Path& path, std::string_view content);
  void commit();

 private:
  struct Staged {
    Path partial;
    Path target;
  };
  std::vector<Staged> staged_;
};

void write_file(const Path& path, std::string_view content);

/// Throws InputError now if writing there later is bound to fail. Creates nothing.
void require_writable_file(const Path& path);
void require_writable_folder(const Path& path);

/// Throws InputError if writing `output` would overwrite `input`.
void require_distinct(const Path& output, const Path& input);

/// A private temporary folder, removed with its content on destruction.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const Path& path() const { return path_; }

 private:
  Path path_;
};

}  // namespace parapipe
