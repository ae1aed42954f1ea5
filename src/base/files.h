// Reading and writing files. Errors name the file and the cause, and an output file is written
// either completely or not at all.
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

/// Returns the content of a file or pipe. Throws InputError if it is missing, empty or larger than
/// `most_bytes`.
std::string read_file(const Path& path, size_t most_bytes);

/// Returns the content of a small system file, such as one under /sys, or nothing if it is empty or
/// cannot be read.
std::optional<std::string> read_if_present(const Path& path);

/// Returns the first line of a system file, or an empty string if it cannot be read.
std::string read_line(const Path& path);
/// Returns the number with which a system file starts, or nothing if there is none.
std::optional<double> read_number(const Path& path);

/// Returns all entries of a system folder, sorted by name. The list is empty if the folder is
/// absent.
std::vector<Path> folders_in(const Path& path);

/// A file mapped into memory, read-only. The mapping lasts as long as any copy of `data`.
struct MappedFile {
  std::shared_ptr<const char> data;
  size_t size = 0;

  std::string_view view() const { return {data.get(), size}; }
};
/// Maps a file into memory. Throws InputError unless `path` is a readable regular file.
MappedFile map_file(const Path& path);

/// Writes a set of output files that should appear together.
///
/// add() writes each file under a temporary name beside its target, and commit() renames them all.
/// If the disk fills up or the process is killed before that, the files of an earlier run stay
/// intact. The destructor removes whatever was not committed.
class OutputFiles {
 public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles&) = delete;
  OutputFiles& operator=(const OutputFiles&) = delete;
  ~OutputFiles();

  /// Writes one file, creating any missing folders. A device or pipe, such as /dev/null, is written
  /// at once. Throws InputError for a bad path and RunError for a failed write.
  void add(const Path& path, std::string_view content);
  void commit();

 private:
  struct Staged {
    Path partial;
    Path target;
  };
  std::vector<Staged> staged_;
};

/// Writes a single file completely or not at all.
void write_file(const Path& path, std::string_view content);

/// Adds a line to a file, which it creates if need be. A last line that lacks its end gets one
/// first. If the write fails, the file is left as it was.
void append_line(const Path& path, std::string_view line);

/// These throw InputError if writing to `path` is bound to fail, so that the user learns of it
/// before long work starts. They create nothing.
void require_writable_file(const Path& path);
void require_writable_folder(const Path& path);

/// Whether two paths lead to one file, which need not exist yet.
bool is_same_place(const Path& a, const Path& b);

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
