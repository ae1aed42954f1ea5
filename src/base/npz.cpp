#include <zip.h>

#include <deque>
#include <memory>

#include "base/base.h"
#include "base/input_limits.h"
#include "base/npy.h"
#include "base/text.h"

namespace parapipe {
namespace {

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

constexpr std::string_view kSuffix = ".npy";

Source source_of(std::string_view content) {
  Source source(zip_source_buffer_create(content.data(), content.size(), 0, nullptr),
                zip_source_free);
  if (!source) throw std::bad_alloc();
  return source;
}

/// Null if the source is no archive.
Archive open_archive(const Source& source, int flags) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (archive) zip_source_keep(source.get());  // the archive and the caller both free it
  return archive;
}

/// Appends blocks until `read` gives none. Memory grows with what is there, not what is claimed.
template <typename Read>
bool read_all(Read read, size_t most_bytes, std::string& content) {
  constexpr size_t kBlock = 1 << 16;
  while (content.size() <= most_bytes) {
    const size_t before = content.size();
    content.resize(before + kBlock);
    const zip_int64_t count = read(content.data() + before, kBlock);
    content.resize(before + std::max<zip_int64_t>(count, 0));
    if (count <= 0) return count == 0;
  }
  return false;
}

std::string unpack(zip_t* archive, const zip_stat_t& entry) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!file) refuse("it cannot be unpacked: {}", zip_strerror(archive));
  std::string content;
  const auto read = [&](char* to, size_t size) { return zip_fread(file.get(), to, size); };
  if (!read_all(read, entry.size, content)) refuse("its data is damaged");
  return content;
}

}  // namespace

Frame parse_npz(std::string_view content) {
  const Source source = source_of(content);
  const Archive archive = open_archive(source, ZIP_RDONLY);
  if (!archive) refuse("the .npz file is cut short or damaged");
  Frame frame;
  size_t room = kLargestFrameBytes;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), i, 0, &entry) != 0) refuse("the .npz file is damaged");
    std::string name = entry.name;
    if (name.ends_with("/data.pkl")) refuse("it is a pickled PyTorch file; use numpy.savez");
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    if (entry.size > room)
      refuse("it unpacks to over the limit of {} MiB", kLargestFrameBytes >> 20);
    room -= entry.size;
    try {
      if (!frame.emplace(name, parse_npy(unpack(archive.get(), entry))).second) {
        refuse("it is there twice");
      }
    } catch (const InputError& error) {
      refuse("array '{}': {}", valid_utf8(name), error.what());
    }
  }
  return frame;
}

std::string npz_content(const Frame& frame) {
  const Source target = source_of({});
  Archive archive = open_archive(target, ZIP_TRUNCATE);
  if (!archive) throw std::bad_alloc();
  std::deque<std::string> arrays;  // libzip reads them when the archive closes
  for (const auto& [name, tensor] : frame) {
    const Source array = source_of(arrays.emplace_back(npy_content(tensor)));
    const zip_int64_t index = zip_file_add(archive.get(), (valid_utf8(name) += kSuffix).c_str(),
                                           array.get(), ZIP_FL_ENC_UTF_8);
    if (index < 0) fail("cannot pack '{}': {}", name, zip_strerror(archive.get()));
    zip_source_keep(array.get());
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
  }
  zip_t* const closing = archive.release();
  if (zip_close(closing) != 0) {
    archive.reset(closing);
    fail("cannot pack the outputs: {}", zip_strerror(closing));
  }
  std::string content;
  const auto read = [&](char* to, size_t size) { return zip_source_read(target.get(), to, size); };
  if (zip_source_open(target.get()) != 0 || !read_all(read, content.max_size(), content)) {
    fail("cannot pack the outputs");
  }
  return content;
}

}  // namespace parapipe
