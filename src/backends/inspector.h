// Questions about a whole model that only an engine can answer: whether it is valid, what types its
// tensors have, and what its outputs should be. The reference backend answers them.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "onnx/model.h"
#include "onnx/onnx_model.h"

namespace parapipe {

/// Runs a model on one frame and returns its outputs. Throws RunError.
using FrameFunction = std::function<Frame(const Frame&)>;

/// Not thread safe. Every method throws InputError if the engine cannot load the model.
class Inspector {
 public:
  virtual ~Inspector() = default;

  /// Only loads the model, to see whether that throws.
  virtual void check() = 0;

  /// The uncut model as the engine's own users get it, with default settings and nothing pinned.
  virtual FrameFunction load_with_defaults() = 0;

  /// The types of these tensors, with only the sizes that follow from those of the model's inputs.
  virtual TypeProtos infer_types(const std::vector<std::string>& tensors) = 0;

  /// The types and shapes that these tensors have in one frame. Values that are not tensors of
  /// numbers are left out. It may have to run the model, and throws RunError if that fails.
  virtual std::map<std::string, TensorType> probe(const std::vector<std::string>& tensors,
                                                  const Frame& frame) = 0;
};

}  // namespace parapipe
