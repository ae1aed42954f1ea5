#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/port.h"

namespace parapipe {

/// The frames at a path, read one at a time.
///
/// A frame is an .npz file with a key for each input; an .npy or ONNX .pb file, if the model has
/// one input; or a folder of input_0.pb, input_1.pb..., as in ONNX's test data. Any other folder
/// holds many frames, taken in the order of their names. Errors are InputError and name the file.
class FrameFiles {
 public:
  FrameFiles(const Path& path, std::vector<Port> inputs);

  /// Whether the path was a folder of frames, however few.
  bool is_folder() const { return is_folder_; }
  int count() const;
  const Path& path(int index) const { return paths_[index]; }
  /// Reads a frame and checks it against the model's inputs.
  Frame read(int index) const;

 private:
  std::vector<Port> inputs_;
  std::vector<Path> paths_;
  bool is_folder_ = false;
};

/// The arrays in a file of any of these formats. A lone array is given the name `input`, unless it
/// has one of `input_names` already. Throws InputError.
Frame parse_arrays(std::string_view content, const std::vector<std::string>& input_names,
                   const std::string& input);

}  // namespace parapipe
