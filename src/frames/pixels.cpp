#include "frames/pixels.h"

#include "base/text.h"

namespace parapipe {

PictureInput picture_input(const std::vector<TensorInfo>& inputs, const Pixels& pixels) {
  if (inputs.size() != 1) {
    refuse("pictures need a model with one input, and this one has {}", inputs.size());
  }
  PictureInput unscaled(inputs.front());
  if (pixels.is_unscaled()) return unscaled;
  return naming_errors("--mean and --std",
                       [&] { return PictureInput(inputs.front(), pixels.mean, pixels.deviation); });
}

void require_no_scaling(const Pixels& pixels) {
  if (pixels.is_unscaled()) return;
  refuse(
      "--mean and --std scale pixels, so they need --raw rgb24, or JPEG or PNG files as --input; "
      "arrays are used as they are");
}

}  // namespace parapipe
