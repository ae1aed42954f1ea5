// Frames with no header, one after another in a pipe or a file.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/port.h"

namespace parapipe {

/// How interleaved 8-bit RGB becomes a model's input: as it is for a uint8 input, and otherwise as
/// (value / 255 - mean) / deviation. Each list has one number, or one for each colour.
struct Pixels {
  std::vector<float> mean;
  std::vector<float> deviation;
};

/// Errors are InputError.
class RawFrames {
 public:
  /// `path` may be "-" for standard input. With no `pixels`, a frame is the bytes of each input in
  /// turn. `shapes` has the sizes of inputs that the model leaves open.
  RawFrames(const std::string& path, std::vector<Port> inputs,
            const std::map<std::string, Shape>& shapes, std::optional<Pixels> pixels);
  RawFrames(const RawFrames&) = delete;
  RawFrames& operator=(const RawFrames&) = delete;
  ~RawFrames();

  /// Nothing at the end, or once `stop` says so while it waits.
  std::optional<Frame> read(const std::function<bool()>& stop);

 private:
  size_t fill(char* bytes, size_t count, const std::function<bool()>& stop) const;
  Tensor from_pixels(const Tensor& rgb) const;

  std::string name_;
  std::vector<Port> inputs_;
  std::vector<Shape> shapes_;
  std::optional<Pixels> pixels_;
  int file_ = -1;
};

}  // namespace parapipe
