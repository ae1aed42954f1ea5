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

/// Asking about all of a model's tensors makes each of them an output, and an engine's time grows
/// faster than their number. A model of more nodes than this is not asked about in that way.
inline constexpr int kMostInspectedNodes = 10'000;

/// Not thread safe. Every method throws InputError if the engine cannot load the model.
class Inspector {
 public:
  virtual ~Inspector() = default;

  /// Only loads the model, to see whether that throws.
  virtual void check() = 0;

  /// The uncut model as the engine's own users get it, with default settings and nothing pinned.
  /// The function must not outlive the inspector.
  virtual FrameFunction load_with_defaults() = 0;

  /// The same, except that the outputs are left in the engine's memory, which they keep alive. All
  /// the functions from these two methods that exist at one time share one copy of the model.
  virtual FrameFunction load_to_time_defaults() = 0;

  /// The uncut model in a form that is as right as the default one, but rounds quantised values
  /// differently. It has no integer kernels, and does not round before a residual sum.
  virtual FrameFunction load_with_other_rounding() = 0;

  /// An estimate of the most memory that loading the model takes, beyond the weights that it has.
  virtual size_t bytes_to_load() const = 0;

  /// The types of these tensors, with only the sizes that follow from those of the model's inputs.
  /// A tensor has no shape here if a run of the model gave it another than the one inferred.
  virtual TypeProtos infer_types(const std::vector<std::string>& tensors) = 0;

  /// Whether the model has run on a random frame, and every tensor then had its inferred sizes.
  /// Inference and kernels are written apart, and disagree on some attributes. The model is run
  /// only once, however often this is asked.
  virtual bool confirms_sizes() = 0;

  /// The types and shapes that these tensors have in one frame. Values that are not tensors of
  /// numbers are left out. It may have to run the model, and throws RunError if that fails.
  virtual std::map<std::string, TensorType> probe(const std::vector<std::string>& tensors,
                                                  const Frame& frame) = 0;

  /// The values of these tensors, which depend on no input. `piece` is cut from the model.
  virtual Frame compute_constants(const OnnxModel& piece,
                                  const std::vector<std::string>& tensors) = 0;
};

}  // namespace parapipe
