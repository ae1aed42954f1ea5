// Turning the pixels of a camera or a video into a model's input.
#pragma once

#include <parapipe/runner.h>

#include <cstdint>
#include <memory>
#include <vector>

namespace parapipe {

/// An input that takes one picture, of 1xCxHxW or 1xHxWxC with one channel or three. An input of
/// uint8 gets the pixels as they are, and one of floats gets (value / 255 - mean) / deviation.
class PictureInput {
 public:
  /// Each list has one number for all channels, or one for each. An empty one changes nothing.
  /// Throws InputError if the input is no picture, or if the numbers cannot apply to it.
  explicit PictureInput(const TensorInfo& input, const std::vector<float>& mean = {},
                        const std::vector<float>& deviation = {});

  /// A size that the model leaves open is -1.
  int64_t width() const;
  int64_t height() const;
  int channels() const;

  /// A pixel has a byte for each channel, and each row starts `row_bytes` after the one above.
  /// The picture is not resized, so its sizes must be ones that the model takes.
  Tensor to_tensor(const uint8_t* pixels, int64_t width, int64_t height, size_t row_bytes) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace parapipe
