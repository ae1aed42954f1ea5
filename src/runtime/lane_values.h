#pragma once

#include <atomic>
#include <vector>

#include "backends/engine.h"

namespace parapipe {

/// A lane's pieces, and the values of its frames in flight. Each frame has a numbered slot.
/// Different tasks may run at once; the caller orders each task after those that feed it.
class LaneValues {
 public:
  LaneValues(PreparedLane prepared, int slots);

  /// The outputs that `into` has will be written there.
  void load(int slot, const Frame& inputs, const Frame& into);
  /// Runs the task's piece, then frees the inputs that no other task needs. Throws what the piece
  /// throws.
  void run(int slot, int task);
  /// The model's outputs, once every task has run.
  Frame outputs(int slot, const Frame& into) const;
  void clear(int slot);
  void cancel();

 private:
  struct Ports {
    std::vector<int> input_numbers;
    std::vector<const Value*> inputs;
    std::vector<Value*> outputs;
  };
  struct Slot {
    std::vector<Value> values;
    std::vector<std::atomic<int>> readers_left;
    std::vector<Ports> ports;  // by task
  };

  PreparedLane prepared_;
  /// Values are numbered in the order of their sources.
  std::vector<Source> sources_;
  std::vector<int> readers_;
  std::vector<int> output_numbers_;
  std::vector<Slot> slots_;
};

}  // namespace parapipe
