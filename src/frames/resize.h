// Stretches a picture to the size that a model takes.
#pragma once

#include "frames/picture_files.h"

namespace parapipe {

/// Each new pixel is a mean of the old ones near it, weighted by a triangle that widens as the
/// picture shrinks. Pillow and torchvision call that bilinear.
Picture resized(Picture picture, int64_t width, int64_t height);

}  // namespace parapipe
