// A compiled piece, and the values that pass between pieces while a frame runs.
#pragma once

#include <parapipe/tensor.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/memory_pool.h"
#include "base/dtype.h"

namespace parapipe {

/// A value as an engine holds it, such as a buffer on a GPU. Only that engine's backend looks
/// inside.
struct NativeValue {
  virtual ~NativeValue() = default;
};

/// What one piece hands to another, by reference. A tensor in the host's memory has `tensor`. One
/// that is only on a device has only `native`, and so do sequences and strings.
struct Value {
  Tensor tensor;
  std::shared_ptr<const NativeValue> native;

  /// Whether `tensor` was allocated before its piece ran. The piece must then write into it.
  bool is_planned = false;
};

/// What becomes of a piece in a forked child, from the best case to the worst.
enum class AfterFork {
  kWorks,
  /// It computes on one core of its team, or repeats its parent's random numbers.
  kIsBetterCompiledAgain,
  kMustBeCompiledAgain,
  /// Its engine or its device's driver cannot be used in the child at all.
  kLost,
};

/// The compiled form of a task. It may outlive its compiler, and its outputs may outlive it.
class Piece {
 public:
  virtual ~Piece() = default;

  /// Computes the outputs, and returns once the device has finished. The values are in the order of
  /// the graph's inputs and outputs. Calls come one at a time, from a thread that is pinned to the
  /// processor's leading core. Throws RunError, which should name the operator that failed.
  virtual void run(std::span<const Value* const> inputs, std::span<Value* const> outputs) = 0;

  /// Makes a running call, and all later ones, fail soon. Any thread may call it.
  virtual void cancel() = 0;

  virtual AfterFork after_fork() const { return AfterFork::kLost; }
};

/// The host memory into which a piece must write a result: the planned buffer if there is one, and
/// otherwise a new block of the pool. Throws RunError if the buffer has another type or shape.
const Tensor& room_for(Value& output, const TensorType& type, MemoryPool& pool);

/// Runs a piece outside any plan. `inputs` and `outputs` name its ports, in their order.
Frame run_alone(Piece& piece, const std::vector<std::string>& inputs,
                const std::vector<std::string>& outputs, const Frame& frame);

}  // namespace parapipe
