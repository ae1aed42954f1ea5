// Reads a pipe or a file from its start, without ever blocking for long.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace parapipe {

/// Its methods throw InputError, without the stream's name.
class ByteStream {
 public:
  /// Opens `path`, which may be "-" for standard input. `stop` is called regularly during a wait,
  /// which ends once it returns true.
  ByteStream(const std::string& path, std::function<bool()> stop);
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  ~ByteStream();

  bool is_stopped() const { return stop_(); }

  /// Reads `count` bytes, or fewer if the data ends or it is stopped. Returns how many it read.
  size_t read(char* bytes, size_t count);

  /// The same, but the bytes stay to be read.
  std::string_view peek(size_t count);

  /// Whether these bytes come next. It waits for no more of them than it needs to tell, so it does
  /// not hold up a live source of small frames.
  bool continues_with(std::string_view bytes);

 private:
  size_t read_from_file(char* bytes, size_t count) const;

  int file_;
  std::function<bool()> stop_;
  std::string peeked_;
};

}  // namespace parapipe
