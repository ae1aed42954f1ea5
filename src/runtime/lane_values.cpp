#include "runtime/lane_values.h"

#include <algorithm>
#include <set>

#include "base/dtype.h"

namespace parapipe {

LaneValues::LaneValues(const Program& program, int task_count, int slot_count, MemoryPool& pool)
    : program_(program), pool_(pool), steps_of_task_(task_count), slots_(slot_count) {
  // The caller counts as a reader of the model's outputs, so no step ever frees those.
  std::vector<Source> reads = program_.outputs;
  std::set<Source> all;
  for (int i = 0; i < isize(program_.steps); ++i) {
    const Step& step = program_.steps[i];
    steps_of_task_[step.task].push_back(i);
    reads.insert(reads.end(), step.ports.inputs.begin(), step.ports.inputs.end());
    for (const std::string& tensor : step.ports.outputs) all.insert({step.task, tensor});
  }
  all.insert(reads.begin(), reads.end());
  for (const Placement& placed : program_.buffers.placements) all.insert(placed.source);
  sources_.assign(all.begin(), all.end());

  reader_counts_.resize(sources_.size());
  for (const Source& source : reads) ++reader_counts_[number_of(source)];
  for (const Source& source : program_.outputs) output_numbers_.push_back(number_of(source));
  for (Slot& slot : slots_) prepare(slot);
}

int LaneValues::number_of(const Source& source) const {
  return static_cast<int>(std::ranges::lower_bound(sources_, source) - sources_.begin());
}

/// Allocates the slot's planned buffers, and points each step's ports at its values.
void LaneValues::prepare(Slot& slot) {
  slot.values.resize(sources_.size());
  slot.readers_left = std::vector<std::atomic<int>>(sources_.size());

  std::vector<std::shared_ptr<void>> blocks;
  blocks.reserve(program_.buffers.block_bytes.size());
  for (const size_t bytes : program_.buffers.block_bytes) blocks.push_back(pool_.block(bytes));
  for (const auto& [source, type, block, offset] : program_.buffers.placements) {
    const std::shared_ptr<void> place(blocks[block],
                                      static_cast<char*>(blocks[block].get()) + offset);
    slot.values[number_of(source)] = {.tensor = {type.type, type.shape, place}, .is_planned = true};
  }

  for (const Step& step : program_.steps) {
    BoundPorts& ports = slot.ports.emplace_back();
    for (const Source& source : step.ports.inputs) {
      ports.input_numbers.push_back(number_of(source));
      ports.inputs.push_back(&slot.values[ports.input_numbers.back()]);
    }
    for (const std::string& tensor : step.ports.outputs) {
      ports.outputs.push_back(&slot.values[number_of({step.task, tensor})]);
    }
  }
}

void LaneValues::load(int slot, const Frame& inputs, const Frame& into) {
  Slot& frame = slots_[slot];
  for (const int number : output_numbers_) {
    const auto given = into.find(sources_[number].tensor);
    if (given == into.end() || sources_[number].task == kNone) continue;
    frame.values[number] = {.tensor = given->second, .is_planned = true};
  }

  for (int i = 0; i < isize(sources_); ++i) {
    frame.readers_left[i].store(reader_counts_[i], std::memory_order_relaxed);
    if (sources_[i].task == kNone) frame.values[i].tensor = inputs.at(sources_[i].tensor);
  }
}

void LaneValues::run(int slot, int task) {
  Slot& frame = slots_[slot];
  for (const int step : steps_of_task_[task]) {
    const BoundPorts& ports = frame.ports[step];
    program_.steps[step].piece->run(ports.inputs, ports.outputs);

    for (const int input : ports.input_numbers) {
      Value& value = frame.values[input];
      if (!value.is_planned && --frame.readers_left[input] == 0) value = {};
    }
  }
}

Frame LaneValues::outputs(int slot, const Frame& into) const {
  Frame outputs;
  for (const int number : output_numbers_) {
    const Tensor& tensor = slots_[slot].values[number].tensor;
    const std::string& name = sources_[number].tensor;
    if (sources_[number].task != kNone) {
      outputs[name] = tensor;
      continue;
    }

    // An input that is also an output is copied, because the caller may use its buffer again.
    Value room;
    if (const auto given = into.find(name); given != into.end()) {
      room = {.tensor = given->second, .is_planned = true};
    }
    outputs[name] = room_for(room, {tensor.type(), tensor.shape()}, pool_);
    std::ranges::copy(bytes_of(tensor), room.tensor.data<char>());
  }
  return outputs;
}

void LaneValues::clear(int slot) {
  Slot& frame = slots_[slot];
  for (const int number : output_numbers_) frame.values[number] = {};

  // Values still have readers left if the frame failed on its way.
  for (int i = 0; i < isize(sources_); ++i) {
    if (!frame.values[i].is_planned && frame.readers_left[i] > 0) frame.values[i] = {};
  }
}

}  // namespace parapipe
