// The .npz half of npy.h. libzip reads and writes the archive in memory.
#include <zip.h>

#include <array>
#include <cstring>
#include <deque>
#include <memory>

#include "base/base.h"
#include "base/input_limits.h"
#include "base/npy.h"
#include "base/text.h"

namespace parapipe {
namespace {

using ZipSource = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using ZipArchive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

constexpr std::string_view kNpySuffix = ".npy";

ZipSource source_of(std::string_view content) {
  ZipSource source(zip_source_buffer_create(content.data(), content.size(), 0, nullptr),
                   zip_source_free);
  if (!source) throw std::bad_alloc();
  return source;
}

/// Returns null if the source is not a zip archive.
ZipArchive open_archive(const ZipSource& source, int flags) {
  ZipArchive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (archive) zip_source_keep(source.get());  // the archive and the caller both free it
  return archive;
}

/// Appends blocks to `content` until `read` gives no more. Returns false if reading fails or passes
/// `most_bytes`. Memory grows with the data that is really there, because a damaged archive can
/// claim any size.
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

/// Whether it is several archives, as `cat` makes of them. libzip would read only one. The record
/// at an archive's end says where that archive's directory ends, counted from its own start.
bool is_several_archives(std::string_view content) {
  constexpr size_t kEndRecord = 22;
  constexpr size_t kZip64Records = 76;
  if (content.size() < kEndRecord) return false;
  const std::string_view record = content.substr(content.size() - kEndRecord);
  if (!record.starts_with("PK\x05\x06")) return false;

  std::array<uint32_t, 2> size_and_offset{};
  std::memcpy(size_and_offset.data(), &record[12], sizeof size_and_offset);
  const size_t directory_end = size_t{size_and_offset[0]} + size_and_offset[1];
  return directory_end + kZip64Records + kEndRecord < content.size();
}

}  // namespace

Frame parse_npz(std::string_view content) {
  if (is_several_archives(content)) {
    refuse("it is several .npz files one after another; put them in a folder, or send .npy arrays");
  }

  const ZipSource source = source_of(content);
  const ZipArchive archive = open_archive(source, ZIP_RDONLY);
  if (!archive) refuse("the .npz file is cut short or damaged");

  Frame frame;
  size_t bytes_allowed = kLargestFrameBytes;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), i, 0, &entry) != 0) refuse("the .npz file is damaged");
    std::string name = entry.name;
    if (name.ends_with("/data.pkl")) refuse("it is a pickled PyTorch file; use numpy.savez");
    if (name.ends_with(kNpySuffix)) name.resize(name.size() - kNpySuffix.size());

    if (entry.size > bytes_allowed) {
      refuse("it unpacks to over the limit of {} MiB", kLargestFrameBytes >> 20);
    }
    bytes_allowed -= entry.size;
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
  const ZipSource target = source_of({});
  ZipArchive archive = open_archive(target, ZIP_TRUNCATE);
  if (!archive) throw std::bad_alloc();

  std::deque<std::string> arrays;  // libzip reads them when the archive closes
  for (const auto& [name, tensor] : frame) {
    const ZipSource array = source_of(arrays.emplace_back(npy_content(tensor)));
    const zip_int64_t index = zip_file_add(archive.get(), (valid_utf8(name) += kNpySuffix).c_str(),
                                           array.get(), ZIP_FL_ENC_UTF_8);
    if (index < 0) fail("cannot pack '{}': {}", name, zip_strerror(archive.get()));
    zip_source_keep(array.get());
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
  }

  // Closing writes the archive. It frees the archive only if it succeeds.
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
