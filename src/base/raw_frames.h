// Reads frames that have no header and follow one another in a pipe or a file, such as the raw
// video that ffmpeg writes.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/port.h"

namespace parapipe {

/// Says how interleaved 8-bit RGB is converted into a model's input. A uint8 input takes the values
/// unchanged, and any other gets (value / 255 - mean) / deviation. Each list holds either one
/// number for all colours or one number for each.
struct Pixels {
  std::vector<float> mean;
  std::vector<float> deviation;
};

/// A source of raw frames. Its methods throw InputError.
class RawFrames {
 public:
  /// Opens `path`, which may be "-" for standard input. With `pixels`, each frame is one RGB
  /// picture. Without it, a frame is the bytes of each input, one after another. `shapes` gives the
  /// sizes of the inputs that the model leaves open.
  RawFrames(const std::string& path, std::vector<Port> inputs,
            const std::map<std::string, Shape>& shapes, std::optional<Pixels> pixels);
  RawFrames(const RawFrames&) = delete;
  RawFrames& operator=(const RawFrames&) = delete;
  ~RawFrames();

  /// Waits for the next frame. Returns nothing at the end of the data, or as soon as `stop`, which
  /// is called regularly during the wait, returns true.
  std::optional<Frame> read(const std::function<bool()>& stop);

 private:
  /// Reads `count` bytes, or fewer if the data ends or `stop` returns true. Returns how many it
  /// read.
  size_t fill(char* bytes, size_t count, const std::function<bool()>& stop) const;
  Tensor from_pixels(const Tensor& rgb) const;

  std::string name_;
  std::vector<Port> inputs_;
  std::vector<Shape> shapes_;
  std::optional<Pixels> pixels_;
  int file_ = -1;
};

}  // namespace parapipe
