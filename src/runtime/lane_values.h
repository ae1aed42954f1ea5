// A lane's program, together with the values of its frames in flight.
#pragma once

#include <atomic>
#include <vector>

#include "backends/memory_pool.h"
#include "compiler/program.h"

namespace parapipe {

/// Each frame in flight has a numbered slot, which holds its values. Different tasks may run at
/// once. The caller must start a task only after those that feed it have ended.
class LaneValues {
 public:
  /// The program must outlive it.
  LaneValues(const Program& program, int task_count, int slot_count, MemoryPool& pool);

  /// Puts a frame into a free slot. The outputs that `into` has will be written there.
  void load(int slot, const Frame& inputs, const Frame& into);

  /// Runs the task's steps, and frees the values that no other step needs. Throws what they throw.
  void run(int slot, int task);

  /// The model's outputs, once every task has run.
  Frame outputs(int slot, const Frame& into) const;

  /// Frees what is left of the slot's frame.
  void clear(int slot);

 private:
  /// One step's ports, as positions in one slot's values.
  struct BoundPorts {
    std::vector<int> input_numbers;
    std::vector<const Value*> inputs;
    std::vector<Value*> outputs;
  };

  struct Slot {
    std::vector<Value> values;
    std::vector<std::atomic<int>> readers_left;
    std::vector<BoundPorts> ports;  // by step
  };

  int number_of(const Source& source) const;
  void prepare(Slot& slot);

  const Program& program_;
  MemoryPool& pool_;
  std::vector<std::vector<int>> steps_of_task_;

  /// Sorted. A value's number is the position of its source here.
  std::vector<Source> sources_;
  std::vector<int> reader_counts_;
  std::vector<int> output_numbers_;
  std::vector<Slot> slots_;
};

}  // namespace parapipe
