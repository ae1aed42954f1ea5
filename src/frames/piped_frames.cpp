#include "frames/piped_frames.h"

#include <array>

#include "base/input_limits.h"
#include "base/npy.h"
#include "base/text.h"
#include "frames/frame_files.h"
#include "onnx/onnx_model.h"

namespace parapipe {
namespace {

using namespace std::string_view_literals;

/// How a file of pictures starts. Each signature is long enough that real pixels or numbers are
/// most unlikely to start so.
struct EncodedFormat {
  std::string_view signature;
  std::string_view name;
};

constexpr auto kEncodedFormats = std::to_array<EncodedFormat>({
    {"\x89PNG\r\n\x1A\n"sv, "a PNG picture"},
    {"\xFF\xD8\xFF\xE0\x00"sv, "a JPEG picture"},
    {"\xFF\xD8\xFF\xE1"sv, "a JPEG picture"},
    {"\xFF\xD8\xFF\xDB\x00"sv, "a JPEG picture"},
    {"\xFF\xD8\xFF\xFE\x00"sv, "a JPEG picture"},
    {"GIF87a"sv, "a GIF picture"},
    {"GIF89a"sv, "a GIF picture"},
    {"II*\0"sv, "a TIFF picture"},
    {"MM\0*"sv, "a TIFF picture"},
    {"YUV4MPEG2"sv, "a Y4M video"},
    {"RIFF"sv, "an AVI, WebP or WAV file"},
    {"\x1A\x45\xDF\xA3"sv, "a Matroska video"},
    {"\0\0\0\x14"
     "ftyp"sv,
     "an MP4 video"},
    {"\0\0\0\x18"
     "ftyp"sv,
     "an MP4 video"},
    {"\0\0\0\x1C"
     "ftyp"sv,
     "an MP4 video"},
    {"\0\0\0\x20"
     "ftyp"sv,
     "an MP4 video"},
});

constexpr auto kCompressedFormats = std::to_array<EncodedFormat>({
    {"\x1F\x8B\x08\x00"sv, "gzip"},
    {"\x1F\x8B\x08\x08"sv, "gzip"},
    {"\x28\xB5\x2F\xFD"sv, "zstd"},
    {"\xFD\x37zXZ"sv, "xz"},
    {"BZh91AY"sv, "bzip2"},
});

/// A BMP picture has its size after "BM", then four zeros, and then the offset of its pixels.
bool starts_as_bmp(ByteStream& stream) {
  constexpr size_t kLookedAt = 14;
  if (!stream.continues_with("BM")) return false;
  const std::string_view start = stream.peek(kLookedAt);
  return start.size() == kLookedAt && start.substr(6, 4) == "\0\0\0\0"sv && start[10] != 0 &&
         start.ends_with("\0\0"sv);
}

/// A PPM picture is raw RGB after a line such as "P6\n224 224\n255\n".
bool starts_as_ppm(ByteStream& stream) {
  constexpr size_t kLookedAt = 7;
  return stream.continues_with("P6\n") &&
         stream.peek(kLookedAt).find_first_not_of("0123456789 \n", 3) == std::string_view::npos;
}

bool has_fixed_size(const Port& port) { return port.axes && !contains(port.sizes(), -1); }

}  // namespace

PipedFrames::PipedFrames(const std::string& path, const Model& model,
                         std::map<std::string, Shape> shapes, const std::optional<Pixels>& pixels,
                         std::function<bool()> stop)
    : name_(path == "-" ? "standard input" : path),
      inputs_(model.inputs),
      shapes_(std::move(shapes)),
      wants_pixels_(pixels.has_value()) {
  // Pixels are always raw, so a mistake in their flags need not wait for the first frame.
  if (pixels) raw_.emplace(inputs_, shapes_, pixels);
  naming_errors(name_, [&] { stream_.emplace(path, std::move(stop)); });
}

std::optional<Frame> PipedFrames::read() {
  return naming_errors(name_, [&]() -> std::optional<Frame> {
    if (!format_) format_ = find_format();
    if (format_ == Format::kRaw) return raw_->read(*stream_);
    if (stream_->peek(1).empty()) return std::nullopt;
    if (format_ == Format::kOneFile) return read_file_of(kLargestFrameBytes);

    const size_t bytes = npy_size([&](size_t count) { return stream_->peek(count); });
    if (bytes > kLargestFrameBytes) {
      refuse("an array is over the limit of {} MiB", kLargestFrameBytes >> 20);
    }
    return read_file_of(bytes);
  });
}

PipedFrames::Format PipedFrames::find_format() {
  const auto refuse_encoded = [](std::string_view name) {
    refuse("it is {}, and not raw frames; decode it first, as `ffmpeg -f rawvideo` does", name);
  };
  for (const auto& [signature, name] : kEncodedFormats) {
    if (stream_->continues_with(signature)) refuse_encoded(name);
  }
  if (starts_as_ppm(*stream_)) refuse_encoded("a PPM picture");
  if (starts_as_bmp(*stream_)) refuse_encoded("a BMP picture");
  for (const auto& [signature, name] : kCompressedFormats) {
    if (stream_->continues_with(signature))
      refuse("it is compressed with {}; unpack it first", name);
  }

  Format format = Format::kRaw;
  if (stream_->continues_with(kNpyMagic)) {
    format = Format::kArrays;
  } else if (stream_->continues_with("PK\x03\x04") || starts_as_onnx_tensor()) {
    format = Format::kOneFile;
  }

  if (format != Format::kRaw && wants_pixels_) {
    refuse("it is a file of arrays, and not raw pixels; leave out --raw rgb24");
  }
  if (format == Format::kRaw && !raw_) raw_.emplace(inputs_, shapes_, std::nullopt);
  return format;
}

/// Such a file has no signature. But it starts with its sizes and its type, which we know.
bool PipedFrames::starts_as_onnx_tensor() {
  if (inputs_.size() != 1) return false;
  const Port& port = inputs_.front();
  if (!shapes_.contains(port.name) && !has_fixed_size(port)) return false;

  onnx::TensorProto start;
  const Shape shape = shapes_.contains(port.name) ? shapes_.at(port.name) : port.sizes();
  start.mutable_dims()->Add(shape.begin(), shape.end());
  start.set_data_type(static_cast<int>(port.type));
  return !shape.empty() && stream_->continues_with(start.SerializeAsString());
}

std::optional<Frame> PipedFrames::read_file_of(size_t bytes) {
  std::string content(stream_->peek(bytes).size(), '\0');
  stream_->read(content.data(), content.size());
  if (stream_->is_stopped()) return std::nullopt;

  const std::vector<std::string> names = names_of(inputs_);
  return parse_arrays(content, names, names.size() == 1 ? names.front() : "");
}

}  // namespace parapipe
