// Reads input frames from the files that a user names with --input.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "frames/pixels.h"
#include "onnx/model.h"

namespace parapipe {

/// The frames at a path, which are read one at a time.
///
/// One frame is an .npz file with a key for each input, or a folder of input_0.pb, input_1.pb and
/// so on, as in ONNX's test data. If the model has a single input, it may also be an .npy file or
/// an ONNX .pb file, or a JPEG or PNG picture. Any other folder holds many frames, which are taken
/// in the order of their names. Its pictures count only if it has no arrays. All errors are
/// InputError, and name the file.
class FrameFiles {
 public:
  FrameFiles(const Path& path, const Model& model, Pixels pixels);

  /// Returns whether the path was a folder of frames, even if it holds only one.
  bool is_folder() const { return is_folder_; }
  int count() const;
  const Path& path(int index) const { return paths_[index]; }
  /// Reads a frame and checks it against the model's inputs.
  Frame read(int index) const;

 private:
  Tensor from_picture(std::string_view content) const;

  Pixels pixels_;
  std::vector<Port> inputs_;
  std::vector<Port> inputs_with_defaults_;
  std::vector<Path> paths_;
  bool is_folder_ = false;
};

/// Parses the content of an .npz, .npy or .pb file. If it holds a single array whose name is not
/// among `input_names`, that array is named `input`. Throws InputError.
Frame parse_arrays(std::string_view content, const std::vector<std::string>& input_names,
                   const std::string& input);

}  // namespace parapipe
