#include "frames/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace parapipe {
namespace {

/// Resizes the middle axis of bytes that are laid out as [outer][size][inner].
std::vector<uint8_t> resize_axis(const std::vector<uint8_t>& bytes, int64_t size, int64_t new_size,
                                 int64_t inner) {
  const int64_t outer = std::ssize(bytes) / (size * inner);
  const double scale = static_cast<double>(size) / new_size;
  const double radius = std::max(scale, 1.0);

  std::vector<uint8_t> result(outer * new_size * inner);
  for (int64_t position = 0; position < new_size; ++position) {
    const double centre = (position + 0.5) * scale;
    const int64_t first = std::max<int64_t>(0, std::llround(centre - radius));
    const int64_t end = std::min<int64_t>(size, std::llround(centre + radius));
    std::vector<double> weights;
    for (int64_t old = first; old < end; ++old) {
      weights.push_back(std::max(0.0, 1 - std::abs(old + 0.5 - centre) / radius));
    }
    const double total = std::reduce(weights.begin(), weights.end());

    for (int64_t line = 0; line < outer; ++line) {
      for (int64_t offset = 0; offset < inner; ++offset) {
        double sum = 0;
        for (int64_t old = first; old < end; ++old) {
          sum += weights[old - first] * bytes[(line * size + old) * inner + offset];
        }
        result[(line * new_size + position) * inner + offset] = std::lround(sum / total);
      }
    }
  }
  return result;
}

}  // namespace

Picture resized(Picture picture, int64_t width, int64_t height) {
  if (width != picture.width) {
    picture.bytes = resize_axis(picture.bytes, picture.width, width, picture.channels);
  }
  if (height != picture.height) {
    picture.bytes = resize_axis(picture.bytes, picture.height, height, width * picture.channels);
  }
  return {width, height, picture.channels, std::move(picture.bytes)};
}

}  // namespace parapipe
