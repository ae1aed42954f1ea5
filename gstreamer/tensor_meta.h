// Attaches a model's outputs to a buffer, as GStreamer's tensor metadata.
#pragma once

#include <gst/gst.h>
#include <parapipe/runner.h>

#include <string>
#include <utility>
#include <vector>

namespace parapipe::gstreamer {

class TensorMetaWriter {
 public:
  /// `ids` is empty, or has one for each output, to use in place of its name. Throws InputError if
  /// it does not, or if GStreamer has no type for an output.
  TensorMetaWriter(const std::vector<TensorInfo>& outputs, const std::vector<std::string>& ids);

  /// The buffer must be writable. The metadata shares the outputs' memory.
  void attach(const Frame& outputs, GstBuffer* buffer) const;

 private:
  /// Each output's name and id, in the model's order.
  std::vector<std::pair<std::string, GQuark>> outputs_;
};

}  // namespace parapipe::gstreamer
