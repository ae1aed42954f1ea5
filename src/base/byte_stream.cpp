#include "base/byte_stream.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cstring>

#include "base/base.h"

namespace parapipe {

ByteStream::ByteStream(const std::string& path, std::function<bool()> stop)
    : file_(path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC)),
      stop_(std::move(stop)) {
  if (file_ < 0) refuse("{}", std::strerror(errno));
}

ByteStream::~ByteStream() { ::close(file_); }

size_t ByteStream::read(char* bytes, size_t count) {
  const size_t held = peeked_.copy(bytes, count);
  peeked_.erase(0, held);
  return held + read_from_file(bytes + held, count - held);
}

std::string_view ByteStream::peek(size_t count) {
  // It grows in steps, because `count` may be far more than the stream has.
  constexpr size_t kLargestStep = size_t{1} << 20;
  while (peeked_.size() < count) {
    const size_t held = peeked_.size();
    const size_t step = std::min(count - held, kLargestStep);
    peeked_.resize(held + step);
    peeked_.resize(held + read_from_file(peeked_.data() + held, step));
    if (peeked_.size() < held + step) break;
  }
  return std::string_view(peeked_).substr(0, count);
}

bool ByteStream::continues_with(std::string_view bytes) {
  for (size_t count = 1; count <= bytes.size(); ++count) {
    if (peek(count) != bytes.substr(0, count)) return false;
  }
  return true;
}

size_t ByteStream::read_from_file(char* bytes, size_t count) const {
  constexpr int kPollMs = 50;
  size_t filled = 0;
  while (filled < count && !stop_()) {
    // A plain read could block for ever, so wait in short steps and ask `stop_` between them.
    pollfd asked{file_, POLLIN, 0};
    if (::poll(&asked, 1, kPollMs) <= 0) continue;
    const ssize_t got = ::read(file_, bytes + filled, count - filled);
    if (got == 0) break;
    if (got < 0 && errno != EINTR && errno != EAGAIN) refuse("{}", std::strerror(errno));
    filled += std::max<ssize_t>(got, 0);
  }
  return filled;
}

}  // namespace parapipe
