// Reads frames that have no header and follow one another, such as the raw video that ffmpeg
// writes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/byte_stream.h"
#include "base/port.h"

namespace parapipe {

/// Says how interleaved 8-bit RGB is converted into a model's input. A uint8 input takes the values
/// unchanged, and any other gets (value / 255 - mean) / deviation. Each list holds either one
/// number for all colours or one number for each. An empty one leaves the values as they are.
struct Pixels {
  std::vector<float> mean;
  std::vector<float> deviation;

  bool is_unscaled() const { return mean.empty() && deviation.empty(); }
};

/// The layout of raw frames. Its methods throw InputError.
class RawFrames {
 public:
  /// With `pixels`, each frame is one RGB picture. Without it, a frame is the bytes of each input,
  /// one after another. `shapes` gives the sizes of the inputs that the model leaves open.
  RawFrames(std::vector<Port> inputs, const std::map<std::string, Shape>& shapes,
            std::optional<Pixels> pixels);

  /// Waits for the next frame. Returns nothing at the end of the data, or once it is stopped.
  std::optional<Frame> read(ByteStream& stream) const;

 private:
  Tensor from_pixels(const Tensor& rgb) const;

  std::vector<Port> inputs_;
  std::vector<Shape> shapes_;
  std::optional<Pixels> pixels_;
};

}  // namespace parapipe
