#include <parapipe/picture.h>

#include <cmath>

#include "base/base.h"
#include "base/dtype.h"

namespace parapipe {
namespace {

constexpr int kLevels = 256;

bool is_channel_count(int64_t size) { return size == 1 || size == 3; }

void check_scaling(const TensorInfo& input, int channels, const std::vector<float>& numbers) {
  if (numbers.empty()) return;
  if (input.type == DType::kUint8) refuse("input '{}' takes uint8 pixels as they are", input.name);
  if (numbers.size() > 1 && isize(numbers) != channels) {
    refuse("give one number, or one for each of the {} channels of input '{}'", channels,
           input.name);
  }
  if (!std::ranges::all_of(numbers, [](float value) { return std::isfinite(value); })) {
    refuse("the mean and the deviation must be finite numbers");
  }
}

float for_channel(const std::vector<float>& numbers, int channel, float otherwise) {
  return numbers.empty() ? otherwise : numbers[channel % numbers.size()];
}

}  // namespace

struct PictureInput::Impl {
  bool is_planar;
  int channels;
  int64_t height;
  int64_t width;
  /// For each channel, the element that each of a byte's values becomes.
  Tensor levels;

  /// `Element` is any type of the elements' size.
  template <typename Element>
  void fill(const Tensor& picture, const uint8_t* pixels, int64_t columns, int64_t rows,
            size_t row_bytes) const {
    const int64_t step = is_planar ? 1 : channels;
    for (int64_t row = 0; row < rows; ++row) {
      for (int channel = 0; channel < channels; ++channel) {
        const Element* level = levels.data<Element>() + channel * kLevels;
        const uint8_t* from = pixels + row * row_bytes + channel;
        Element* to = picture.data<Element>() + (is_planar ? (channel * rows + row) * columns
                                                           : row * columns * channels + channel);
        for (int64_t x = 0; x < columns; ++x) to[x * step] = level[from[x * channels]];
      }
    }
  }
};

PictureInput::PictureInput(const TensorInfo& input, const std::vector<float>& mean,
                           const std::vector<float>& deviation) {
  const Shape& shape = input.shape;
  const bool is_one_picture = shape.size() == 4 && std::abs(shape[0]) == 1 &&
                              (is_channel_count(shape[1]) || is_channel_count(shape[3]));
  if (!is_one_picture || (!is_floating(input.type) && input.type != DType::kUint8)) {
    refuse(
        "input '{}' is not one picture of floats or uint8, such as 1x3xHxW, 1xHxWx3 or 1x1xHxW, "
        "but {} of {}",
        input.name, shape_text(shape), dtype_name(input.type));
  }

  const bool is_planar = shape[1] == 3 || !is_channel_count(shape[3]);
  const auto channels = static_cast<int>(shape[is_planar ? 1 : 3]);
  check_scaling(input, channels, mean);
  check_scaling(input, channels, deviation);
  if (contains(deviation, 0.0F)) refuse("the deviation cannot be 0");

  const Tensor levels(input.type, {channels, kLevels});
  for (int at = 0; at < channels * kLevels; ++at) {
    const int channel = at / kLevels;
    const auto byte = static_cast<float>(at % kLevels);
    const float scaled =
        (byte / 255 - for_channel(mean, channel, 0)) / for_channel(deviation, channel, 1);
    set_element(levels, at, input.type == DType::kUint8 ? byte : scaled);
  }
  impl_ = std::make_shared<const Impl>(
      Impl{is_planar, channels, shape[is_planar ? 2 : 1], shape[is_planar ? 3 : 2], levels});
}

int64_t PictureInput::width() const { return impl_->width; }

int64_t PictureInput::height() const { return impl_->height; }

int PictureInput::channels() const { return impl_->channels; }

Tensor PictureInput::to_tensor(const uint8_t* pixels, int64_t width, int64_t height,
                               size_t row_bytes) const {
  const Impl& input = *impl_;
  const Tensor picture(input.levels.type(), input.is_planar
                                                ? Shape{1, input.channels, height, width}
                                                : Shape{1, height, width, input.channels});
  switch (byte_size(picture.type(), {})) {
    case 1:
      input.fill<uint8_t>(picture, pixels, width, height, row_bytes);
      break;
    case 2:
      input.fill<uint16_t>(picture, pixels, width, height, row_bytes);
      break;
    case 4:
      input.fill<float>(picture, pixels, width, height, row_bytes);
      break;
    default:
      input.fill<double>(picture, pixels, width, height, row_bytes);
  }
  return picture;
}

}  // namespace parapipe
