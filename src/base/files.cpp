#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/base.h"
#include "base/clock.h"

namespace parapipe {
namespace {

namespace fs = std::filesystem;

/// Opens a file and closes it on destruction. If opening fails, errno says why.
class FileDescriptor {
 public:
  FileDescriptor(const Path& path, int flags)
      : fd_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor() {
    if (is_open()) ::close(fd_);
  }

  bool is_open() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_;
};

struct stat status_of_input(const FileDescriptor& file, const Path& path) {
  struct stat status{};
  if (!file.is_open() || ::fstat(file.get(), &status) != 0) {
    refuse("{}: cannot open: {}", path.string(), std::strerror(errno));
  }
  if (S_ISDIR(status.st_mode)) refuse("{}: is a folder, not a file", path.string());
  return status;
}

/// Returns whether everything was written; errno says why not.
bool write_all(const FileDescriptor& file, std::string_view content) {
  while (!content.empty()) {
    const ssize_t written = ::write(file.get(), content.data(), content.size());
    if (written < 0 && errno != EINTR) return false;
    content.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

/// Throws for the error in errno. A full or failing disk is a RunError. Anything else means that
/// the user chose a bad path.
[[noreturn]] void throw_write_error(const Path& path) {
  const bool out_of_room = errno == ENOSPC || errno == EDQUOT || errno == EFBIG || errno == EIO;
  const auto message = fmt::format("{}: cannot write: {}", path.string(), std::strerror(errno));
  if (out_of_room) throw RunError(message);
  throw InputError(message);
}

/// Devices and pipes, such as /dev/null, are written in place and never replaced.
bool is_stream(const Path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored);
}

}  // namespace

std::string read_file(const Path& path, size_t most_bytes) {
  const FileDescriptor file(path, O_RDONLY);
  const auto stated_size = static_cast<size_t>(status_of_input(file, path).st_size);
  std::string content;
  std::array<char, 1 << 16> block{};
  while (true) {
    if (std::max(stated_size, content.size()) > most_bytes) {
      refuse("{}: is larger than the limit of {} MiB", path.string(), most_bytes >> 20);
    }
    const ssize_t count = ::read(file.get(), block.data(), block.size());
    if (count == 0) break;
    if (count < 0 && errno == EINTR) {
      throw_if_interrupted();
      continue;
    }
    if (count < 0) refuse("{}: cannot read: {}", path.string(), std::strerror(errno));
    content.append(block.data(), count);
  }
  if (content.empty()) refuse("{}: the file is empty", path.string());
  return content;
}

std::optional<std::string> read_if_present(const Path& path) {
  try {
    return read_file(path, size_t{1} << 24);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::string read_line(const Path& path) {
  const std::string text = read_if_present(path).value_or("");
  return text.substr(0, text.find('\n'));
}

std::optional<double> read_number(const Path& path) {
  const std::string line = read_line(path);
  char* end = nullptr;
  const double value = std::strtod(line.c_str(), &end);
  return end == line.c_str() ? std::nullopt : std::optional(value);
}

std::vector<Path> folders_in(const Path& path) {
  std::error_code absent;
  std::vector<Path> found(std::filesystem::directory_iterator(path, absent), {});
  std::ranges::sort(found);
  return found;
}

MappedFile map_file(const Path& path) {
  const FileDescriptor file(path, O_RDONLY | O_NONBLOCK);
  const struct stat status = status_of_input(file, path);
  if (!S_ISREG(status.st_mode)) refuse("{}: is not a regular file", path.string());
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) refuse("{}: cannot read: {}", path.string(), std::strerror(errno));
  const auto unmap = [start, size](const char*) { ::munmap(start, size); };
  return {std::shared_ptr<const char>(static_cast<const char*>(start), unmap), size};
}

OutputFiles::~OutputFiles() {
  for (const Staged& file : staged_) ::unlink(file.partial.c_str());
}

void OutputFiles::add(const Path& path, std::string_view content) {
  require_writable_file(path);
  if (is_stream(path)) {
    const FileDescriptor stream(path, O_WRONLY);
    if (!stream.is_open() || !write_all(stream, content)) throw_write_error(path);
    return;
  }

  static std::atomic<unsigned> serial{0};
  std::error_code ignored;  // opening the file reports the cause
  const Path target = fs::weakly_canonical(fs::absolute(path));
  fs::create_directories(target.parent_path(), ignored);
  const Path partial = target.parent_path() / fmt::format(".partial-{}-{}", ::getpid(), serial++);

  const FileDescriptor file(partial, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
  if (!file.is_open()) throw_write_error(path);
  staged_.push_back({partial, target});
  if (!write_all(file, content)) throw_write_error(path);

  // After a power cut, the rename may have reached the disk while the data has not. Syncing is
  // slow, so it is done only when the rename would replace an existing file.
  if (fs::exists(target, ignored) && ::fdatasync(file.get()) != 0) throw_write_error(path);
}

void OutputFiles::commit() {
  for (const Staged& file : staged_) {
    if (::rename(file.partial.c_str(), file.target.c_str()) != 0) throw_write_error(file.target);
  }
  staged_.clear();
}

void write_file(const Path& path, std::string_view content) {
  OutputFiles files;
  files.add(path, content);
  files.commit();
}

void append_line(const Path& path, std::string_view line) {
  std::error_code ignored;  // opening the file reports the cause
  fs::create_directories(path.parent_path(), ignored);
  const FileDescriptor file(path, O_RDWR | O_CREAT | O_APPEND);
  if (!file.is_open()) throw_write_error(path);

  const off_t size = ::lseek(file.get(), 0, SEEK_END);
  char last = '\n';
  const bool lacks_an_end =
      size > 0 && ::pread(file.get(), &last, 1, size - 1) == 1 && last != '\n';
  if (write_all(file, fmt::format("{}{}\n", lacks_an_end ? "\n" : "", line))) return;

  const int cause = errno;
  fs::resize_file(path, size, ignored);
  errno = cause;
  throw_write_error(path);
}

void require_writable_file(const Path& path) {
  if (is_stream(path)) return;
  std::error_code ignored;
  if (!path.has_filename() || fs::is_directory(path, ignored)) {
    refuse("'{}' names a folder; give the name of a file", path.string());
  }
  require_writable_folder(path.has_parent_path() ? path.parent_path() : ".");
}

void require_writable_folder(const Path& path) {
  if (path.empty()) refuse("the name of the output folder is empty");
  std::error_code ignored;

  // Missing folders will be created, so it is the nearest existing one that must be writable.
  Path existing = fs::absolute(path);
  while (!fs::exists(existing, ignored) && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  if (!fs::is_directory(existing, ignored)) {
    refuse("{}: cannot write there: {} is not a folder", path.string(), existing.string());
  }
  if (::access(existing.c_str(), W_OK | X_OK) != 0) throw_write_error(path);
}

bool is_same_place(const Path& a, const Path& b) {
  return fs::weakly_canonical(fs::absolute(a)) == fs::weakly_canonical(fs::absolute(b));
}

void require_distinct(const Path& output, const Path& input) {
  std::error_code absent;
  if (fs::equivalent(output, input, absent)) {
    refuse("{}: is also an input, and would be overwritten", output.string());
  }
}

ScratchFolder::ScratchFolder() {
  const char* chosen = std::getenv("TMPDIR");
  const Path parent = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  std::string name = (parent / "parapipe-XXXXXX").string();
  if (::mkdtemp(name.data()) == nullptr) {
    fail("cannot make a temporary folder in {}: {}; set TMPDIR to another place", parent.string(),
         std::strerror(errno));
  }
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace parapipe
