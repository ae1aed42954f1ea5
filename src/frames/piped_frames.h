// Reads frames from a pipe, or from a file that `run --raw` names.
#pragma once

#include <optional>
#include <string>

#include "frames/raw_frames.h"
#include "onnx/model.h"

namespace parapipe {

/// The frames are raw, unless the stream starts as a file of a known format does. It is then read
/// as what it is, or refused, so that a header is never run as data. It may hold any number of .npy
/// arrays one after another, or a single .npz or ONNX tensor (.pb) file.
class PipedFrames {
 public:
  /// The arguments are as for ByteStream and RawFrames. Throws InputError.
  PipedFrames(const std::string& path, const Model& model, std::map<std::string, Shape> shapes,
              const std::optional<Pixels>& pixels, std::function<bool()> stop);

  /// Waits for the next frame, which has not been checked against the model. Returns nothing at the
  /// end, or once `stop` returns true. Throws InputError if it cannot go on.
  std::optional<Frame> read();

 private:
  enum class Format { kRaw, kArrays, kOneFile };

  Format find_format();
  bool starts_as_onnx_tensor();
  std::optional<Frame> read_file_of(size_t bytes);

  std::string name_;
  std::vector<Port> inputs_;
  std::map<std::string, Shape> shapes_;
  bool wants_pixels_;
  std::optional<RawFrames> raw_;
  std::optional<ByteStream> stream_;
  /// It is found by the first read.
  std::optional<Format> format_;
};

}  // namespace parapipe
