#include "frames/picture_files.h"

#include <libexif/exif-data.h>
#include <png.h>
#include <turbojpeg.h>

#include <array>
#include <memory>

#include "base/base.h"
#include "base/input_limits.h"

namespace parapipe {
namespace {

constexpr std::string_view kPngMagic = "\x89PNG\r\n\x1A\n";
constexpr std::string_view kJpegMagic = "\xFF\xD8\xFF";

/// Both decoders can give red, green, blue and a fourth byte, which is not used.
constexpr int kDecodedChannels = 4;

const unsigned char* bytes_in(std::string_view content) {
  return reinterpret_cast<const unsigned char*>(content.data());
}

Picture room_to_decode(int64_t width, int64_t height) {
  if (width * height > kMostPixels) {
    refuse("the picture is {}x{}, which is over the limit of {} pixels", width, height,
           kMostPixels);
  }
  return {width, height, kDecodedChannels, std::vector<uint8_t>(width * height * kDecodedChannels)};
}

Picture decode_png(std::string_view content) {
  png_image image{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, decltype(&png_image_free)> cleanup(&image, png_image_free);
  const auto check = [&](int succeeded) {
    if (succeeded == 0) refuse("the PNG picture is damaged: {}", image.message);
  };
  check(png_image_begin_read_from_memory(&image, content.data(), content.size()));

  // Without the flag, 16-bit values would be taken for linear light, and brightened.
  image.format = PNG_FORMAT_RGBA;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  Picture picture = room_to_decode(image.width, image.height);
  check(png_image_finish_read(&image, nullptr, picture.bytes.data(), 0, nullptr));
  return picture;
}

Picture decode_jpeg(std::string_view content) {
  const std::unique_ptr<void, decltype(&tjDestroy)> decoder(tjInitDecompress(), tjDestroy);
  const auto check = [&](int status) {
    if (status != 0) refuse("the JPEG picture cannot be read: {}", tjGetErrorStr2(decoder.get()));
  };
  int width = 0;
  int height = 0;
  int subsampling = 0;
  int colours = 0;
  check(tjDecompressHeader3(decoder.get(), bytes_in(content), content.size(), &width, &height,
                            &subsampling, &colours));
  if (colours == TJCS_CMYK || colours == TJCS_YCCK) {
    refuse("the JPEG picture is in CMYK, for printing; save it in RGB");
  }

  Picture picture = room_to_decode(width, height);
  check(tjDecompress2(decoder.get(), bytes_in(content), content.size(), picture.bytes.data(), width,
                      0, height, TJPF_RGBX, 0));
  return picture;
}

/// How a stored picture is read to make it upright: its axes are swapped, and then reversed.
struct Orientation {
  bool swaps_axes = false;
  bool reverses_columns = false;
  bool reverses_rows = false;
};

Orientation orientation_of_jpeg(std::string_view content) {
  constexpr auto kByExifNumber = std::to_array<Orientation>({{false, false, false},
                                                             {false, true, false},
                                                             {false, true, true},
                                                             {false, false, true},
                                                             {true, false, false},
                                                             {true, false, true},
                                                             {true, true, true},
                                                             {true, true, false}});
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(bytes_in(content), content.size()), exif_data_unref);
  if (!exif) return {};
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->size < sizeof(ExifShort)) return {};

  const int number = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return number >= 1 && number <= isize(kByExifNumber) ? kByExifNumber[number - 1] : Orientation{};
}

/// The weights are those of ITU-R BT.601.
uint8_t grey_of(const uint8_t* rgb) {
  return (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000;
}

Picture upright(const Picture& stored, Orientation orientation, int channels) {
  Picture picture{stored.width, stored.height, channels};
  if (orientation.swaps_axes) std::swap(picture.width, picture.height);
  picture.bytes.reserve(picture.width * picture.height * channels);

  for (int64_t y = 0; y < picture.height; ++y) {
    for (int64_t x = 0; x < picture.width; ++x) {
      int64_t column = orientation.swaps_axes ? y : x;
      int64_t row = orientation.swaps_axes ? x : y;
      if (orientation.reverses_columns) column = stored.width - 1 - column;
      if (orientation.reverses_rows) row = stored.height - 1 - row;

      const uint8_t* rgb = &stored.bytes[(row * stored.width + column) * kDecodedChannels];
      if (channels == 1) {
        picture.bytes.push_back(grey_of(rgb));
      } else {
        picture.bytes.insert(picture.bytes.end(), rgb, rgb + channels);
      }
    }
  }
  return picture;
}

}  // namespace

bool is_picture_file(std::string_view content) {
  return content.starts_with(kPngMagic) || content.starts_with(kJpegMagic);
}

Picture decode_picture(std::string_view content, int channels) {
  if (content.starts_with(kPngMagic)) return upright(decode_png(content), {}, channels);
  return upright(decode_jpeg(content), orientation_of_jpeg(content), channels);
}

}  // namespace parapipe
