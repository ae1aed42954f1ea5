// The interface between parapipe and a library that computes.
#pragma once

#include <parapipe/tensor.h>

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/dtype.h"
#include "compiler/buffers.h"
#include "compiler/wiring.h"
#include "formats/plan.h"
#include "onnx/model.h"

namespace parapipe {

/// An engine's own form of a value.
struct NativeValue {
  virtual ~NativeValue() = default;
};

/// What passes between pieces, never copied. Sequences and strings have only the native form, and
/// a frame's inputs only the tensor.
struct Value {
  Tensor tensor;
  std::shared_ptr<const NativeValue> native;
  /// Its memory is there before its piece runs, which must write into it.
  bool is_planned = false;
};

/// The compiled form of a task. It outlives its engine, and its outputs outlive it.
class Piece {
 public:
  virtual ~Piece() = default;

  /// One call at a time, from a thread pinned to the processor's first unit. The values are in the
  /// order of the piece's ports. Throws RunError that names the operator.
  virtual void run(std::span<const Value* const> inputs, std::span<Value* const> outputs) = 0;
  /// Makes a running call, and all later ones, fail soon. Any thread may call it.
  virtual void cancel() = 0;
};

struct PreparedLane {
  /// By task; null where nothing is left to compute.
  std::vector<std::unique_ptr<Piece>> pieces;
  Wiring wiring;
  /// What is not in it, each piece allocates in each frame.
  BufferPlan buffers;
  /// Gives a planned tensor its native form, once. It may be empty if there is none.
  std::function<std::shared_ptr<const NativeValue>(const Tensor&)> wrap;
};

/// An engine at work on one model. Not thread safe. Every method throws InputError if the engine
/// cannot take the model, and RunError if it fails on a frame.
class Engine {
 public:
  virtual ~Engine() = default;

  /// Does nothing but throw if the engine cannot take the model.
  virtual void check() = 0;
  /// Compiles each task for its processor.
  virtual PreparedLane prepare(const Lane& lane, const std::vector<Processor>& processors) = 0;
  /// The uncut model as the engine's own users get it: default settings, nothing pinned by us. Its
  /// ports are the model's inputs and outputs.
  virtual std::unique_ptr<Piece> prepare_default() = 0;
  /// Each operator's mean time inside the uncut model, in ms, over as many runs as fit. Profilers
  /// inflate these, so only their proportions count. Call it as Piece::run.
  virtual std::vector<double> time_operators(const Processor& processor, const Frame& frame,
                                             const Deadline& deadline) = 0;
  /// Types and shapes of inner tensors for this frame. What is no numeric tensor is left out.
  virtual std::map<std::string, TensorType> probe(const std::vector<std::string>& tensors,
                                                  const Frame& frame) = 0;
  /// The types of these tensors, with the sizes that follow from those of the model's inputs.
  virtual TypeProtos infer_types(const std::vector<std::string>& tensors) = 0;
  /// Why the processor cannot run these operators as one task; empty if it can.
  virtual std::string why_not(const std::vector<int>& /*operators*/, const Processor&) {
    return "";
  }
  /// What the sizes of the model's inputs alone say of its tensors' sizes.
  virtual std::shared_ptr<const FixedTypes> fixed_types() = 0;
};

/// Runs a piece whose ports are the model's inputs and outputs.
Frame run_whole(Piece& piece, const Model& model, const Frame& frame);

}  // namespace parapipe
