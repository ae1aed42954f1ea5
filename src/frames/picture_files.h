// Reads JPEG and PNG files, through libjpeg-turbo and libpng.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace parapipe {

/// Rows from the top down, with a byte for each channel of each pixel.
struct Picture {
  int64_t width = 0;
  int64_t height = 0;
  int channels = 0;
  std::vector<uint8_t> bytes;
};

/// Goes by the content, since many a file's extension is wrong.
bool is_picture_file(std::string_view content);

/// Gives red, green and blue, or grey for one channel. Transparency is dropped, and a photograph is
/// turned upright as its Exif data say. Throws InputError for a damaged file.
Picture decode_picture(std::string_view content, int channels);

}  // namespace parapipe
