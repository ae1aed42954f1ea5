// Reads frames that have no header and follow one another, such as the raw video that ffmpeg
// writes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/byte_stream.h"
#include "base/port.h"
#include "frames/pixels.h"

namespace parapipe {

/// The layout of raw frames. Its methods throw InputError.
class RawFrames {
 public:
  /// With `pixels`, each frame is one RGB picture. Without it, a frame is the bytes of each input,
  /// one after another. `shapes` gives the sizes of the inputs that the model leaves open.
  RawFrames(std::vector<Port> inputs, const std::map<std::string, Shape>& shapes,
            const std::optional<Pixels>& pixels);

  /// Waits for the next frame. Returns nothing at the end of the data, or once it is stopped.
  std::optional<Frame> read(ByteStream& stream) const;

 private:
  std::vector<Port> inputs_;
  std::vector<Shape> shapes_;
  std::optional<PictureInput> picture_;
};

}  // namespace parapipe
