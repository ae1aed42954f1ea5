#include "base/npy.h"

#include <fmt/ranges.h>

#include <bit>
#include <charconv>
#include <cstring>

#include "base/base.h"
#include "base/dtype.h"
#include "base/input_limits.h"
#include "base/text.h"

namespace parapipe {
namespace {

static_assert(std::endian::native == std::endian::little);

[[noreturn]] void refuse_header() { refuse("the array's header is damaged or cut short"); }

void skip_any_of(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

/// The header is a Python dictionary. Returns the text from the start of a key's value.
std::string_view header_value(std::string_view header, std::string_view key) {
  const size_t at = header.find(key);
  if (at == std::string_view::npos) refuse_header();
  header.remove_prefix(at + key.size());
  skip_any_of(header, "'\"");
  skip_any_of(header, ": ");
  return header;
}

int64_t take_number(std::string_view& text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || number < 0) refuse_header();
  text.remove_prefix(end - text.data());
  return number;
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(')) refuse_header();
  Shape shape;
  for (skip_any_of(text, "( "); !text.starts_with(')'); skip_any_of(text, "L, ")) {
    if (isize(shape) == kHighestRank) refuse("the array has over {} axes", kHighestRank);
    shape.push_back(take_number(text));
  }
  return shape;
}

/// Parses a NumPy type such as '<f4': a quote, the byte order, the kind and the size in bytes.
DType parse_type(std::string_view text) {
  if (text.starts_with('[')) refuse("it holds records; save plain numeric arrays");
  if (text.size() < 4) refuse_header();
  const char kind = text[2];
  if (kind == 'O') {
    refuse("it holds pickled Python objects, which are never loaded; save plain numeric arrays");
  }
  text.remove_prefix(3);
  const int64_t bytes = std::min<int64_t>(take_number(text), 1024);
  if (const auto type = dtype_from_numpy(kind, static_cast<int>(bytes))) return *type;
  refuse("its NumPy type '{}{}' is not one of ONNX's numbers or booleans", valid_utf8({&kind, 1}),
         bytes);
}

/// Reverses the byte order of every number. A complex element consists of two numbers.
void swap_bytes(const Tensor& tensor) {
  const DTypeInfo& type = info(tensor.type());
  const size_t width = type.bits / (type.kind == 'c' ? 16 : 8);
  char* const end = tensor.data<char>() + tensor.byte_size();
  for (char* at = tensor.data<char>(); at < end; at += width) std::reverse(at, at + width);
}

/// Copies an array whose first axis varies fastest into a tensor, whose last axis does. The source
/// is read in order, while `position` counts through the axes like an odometer and `offset` follows
/// it in the target.
Tensor from_fortran_order(DType type, const Shape& shape, std::string_view source) {
  Tensor tensor(type, shape);
  const size_t width = info(type).bits / 8;
  std::vector<size_t> strides(shape.size(), width);
  for (int axis = isize(shape) - 2; axis >= 0; --axis) {
    strides[axis] = strides[axis + 1] * shape[axis + 1];
  }

  Shape position(shape.size(), 0);
  size_t offset = 0;
  for (size_t i = 0; i < tensor.size(); ++i) {
    std::memcpy(tensor.data<char>() + offset, &source[i * width], width);
    for (int axis = 0; axis < isize(shape); ++axis) {
      offset += strides[axis];
      if (++position[axis] < shape[axis]) break;
      offset -= strides[axis] * shape[axis];
      position[axis] = 0;
    }
  }
  return tensor;
}

/// A file has 6 bytes of magic, 2 of version, the header's length, the header, and the elements.
/// The length takes 2 bytes in version 1, and 4 in later versions.
constexpr size_t kLongestPreamble = 12;

struct HeaderPlace {
  size_t start;
  size_t length;
};

HeaderPlace find_header(std::string_view content) {
  if (!content.starts_with(kNpyMagic)) refuse("it is not a NumPy array");
  if (content.size() < kLongestPreamble) refuse_header();

  const size_t length_bytes = content[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, content.data() + 8, length_bytes);
  return {8 + length_bytes, length};
}

}  // namespace

size_t npy_size(const std::function<std::string_view(size_t count)>& start) {
  const auto [header_start, header_length] = find_header(start(kLongestPreamble));
  const std::string_view header = start(header_start + header_length).substr(header_start);
  return header_start + header_length +
         byte_size(parse_type(header_value(header, "descr")),
                   parse_shape(header_value(header, "shape")));
}

Tensor parse_npy(std::string_view content) {
  const auto [header_start, header_length] = find_header(content);
  content.remove_prefix(header_start);
  if (header_length > content.size()) refuse_header();
  const std::string_view header = content.substr(0, header_length);
  const std::string_view body = content.substr(header_length);

  const std::string_view description = header_value(header, "descr");
  const DType type = parse_type(description);
  const Shape shape = parse_shape(header_value(header, "shape"));
  const size_t bytes = byte_size(type, shape);
  if (body.size() < bytes) {
    refuse("it is cut short: {} {} takes {} bytes, but {} are there", info(type).name,
           shape_text(shape), bytes, body.size());
  }
  if (body.substr(bytes).starts_with(kNpyMagic)) {
    refuse("it holds several arrays one after another; save each frame in a file of its own");
  }

  Tensor tensor = header_value(header, "fortran_order").starts_with("True")
                      ? from_fortran_order(type, shape, body)
                      : copy_of(type, shape, body.data());
  if (description[1] == '>') swap_bytes(tensor);
  return tensor;
}

std::string npy_content(const Tensor& tensor) {
  const DTypeInfo& type = info(tensor.type());
  const Shape shape = type.bits < 8 ? Shape{std::ssize(bytes_of(tensor))} : tensor.shape();
  std::string header =
      fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}{}), }}", type.kind,
                  (type.bits + 7) / 8, fmt::join(shape, ", "), shape.size() == 1 ? "," : "");

  // The magic, the version and the header's length come first. The header is padded so that the
  // elements start at a multiple of 64 bytes.
  constexpr size_t kPreambleBytes = 10;
  header.append(63 - (kPreambleBytes + header.size()) % 64, ' ');
  header += '\n';

  std::string content(kNpyMagic);
  content += {1, 0, static_cast<char>(header.size() & 0xFF), static_cast<char>(header.size() >> 8)};
  return content.append(header).append(bytes_of(tensor));
}

}  // namespace parapipe
