// The user's --mean and --std, and the input of the model that they apply to.
#pragma once

#include <parapipe/picture.h>

#include <vector>

#include "base/port.h"

namespace parapipe {

/// The lists are as PictureInput takes them.
struct Pixels {
  std::vector<float> mean;
  std::vector<float> deviation;

  bool is_unscaled() const { return mean.empty() && deviation.empty(); }
};

/// Throws InputError unless the model has one input, which is a picture that `pixels` can apply to.
PictureInput picture_input(const std::vector<TensorInfo>& inputs, const Pixels& pixels);

/// For frames that are arrays, or random. Throws InputError if `pixels` would scale them.
void require_no_scaling(const Pixels& pixels);

}  // namespace parapipe
