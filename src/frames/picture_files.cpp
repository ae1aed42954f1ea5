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

/// libpng's simpler interface would apply a file's gamma, which the tools that train models do not.
Picture decode_png(std::string_view content) {
  struct Reader {
    png_struct* png = png_create_read_struct(
        PNG_LIBPNG_VER_STRING, nullptr,
        [](png_struct*, const char* problem) { refuse("the PNG picture is damaged: {}", problem); },
        [](png_struct*, const char* /*warning*/) {});
    png_info* info = png_create_info_struct(png);
    ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }
  } reader;
  png_set_read_fn(reader.png, &content, [](png_struct* png, png_byte* to, size_t size) {
    auto& left = *static_cast<std::string_view*>(png_get_io_ptr(png));
    if (left.size() < size) png_error(png, "it is cut short");
    left.remove_prefix(left.copy(reinterpret_cast<char*>(to), size));
  });

  png_read_info(reader.png, reader.info);
  png_set_expand(reader.png);
  png_set_scale_16(reader.png);
  png_set_gray_to_rgb(reader.png);
  png_set_filler(reader.png, 0, PNG_FILLER_AFTER);
  png_set_interlace_handling(reader.png);
  png_read_update_info(reader.png, reader.info);

  Picture picture = room_to_decode(png_get_image_width(reader.png, reader.info),
                                   png_get_image_height(reader.png, reader.info));
  std::vector<png_byte*> rows(picture.height);
  for (int64_t row = 0; row < picture.height; ++row) {
    rows[row] = &picture.bytes[row * picture.width * kDecodedChannels];
  }
  png_read_image(reader.png, rows.data());
  return picture;
}

Picture decode_jpeg(std::string_view content) {
  const std::unique_ptr<void, decltype(&tjDestroy)> decoder(tjInitDecompress(), tjDestroy);
  const auto check = [&](int status) {
    if (status == 0) return;

    // Cameras pad their files in ways that earn a warning, and lose nothing by it.
    const std::string_view problem = tjGetErrorStr2(decoder.get());
    const bool is_cut_short = problem.find("remature end") != std::string::npos;
    if (tjGetErrorCode(decoder.get()) == TJERR_WARNING && !is_cut_short) return;
    refuse("the JPEG picture cannot be read: {}", problem);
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
