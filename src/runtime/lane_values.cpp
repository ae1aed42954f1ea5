#include "runtime/lane_values.h"

#include "backends/backend.h"
#include "backends/memory_pool.h"
#include "base/dtype.h"

namespace parapipe {

LaneValues::LaneValues(PreparedLane prepared, int slots)
    : prepared_(std::move(prepared)), sources_(prepared_.wiring.outputs), slots_(slots) {
  const std::vector<PiecePorts>& pieces = prepared_.wiring.pieces;
  for (const PiecePorts& piece : pieces) {
    sources_.insert(sources_.end(), piece.inputs.begin(), piece.inputs.end());
  }
  const std::vector<Source> reads = sources_;
  for (const Placement& placed : prepared_.buffers.placements) sources_.push_back(placed.source);
  std::ranges::sort(sources_);
  sources_.erase(std::unique(sources_.begin(), sources_.end()), sources_.end());
  const auto number = [&](const Source& source) {
    const auto found = std::ranges::lower_bound(sources_, source);
    ensure(found != sources_.end() && *found == source, "every output of a piece is read");
    return static_cast<int>(found - sources_.begin());
  };
  readers_.resize(sources_.size());
  for (const Source& source : reads) ++readers_[number(source)];
  for (const Source& source : prepared_.wiring.outputs) output_numbers_.push_back(number(source));

  for (Slot& slot : slots_) {
    slot.values.resize(sources_.size());
    slot.readers_left = std::vector<std::atomic<int>>(sources_.size());
    std::vector<std::shared_ptr<void>> blocks;
    blocks.reserve(prepared_.buffers.block_bytes.size());
    for (const size_t bytes : prepared_.buffers.block_bytes)
      blocks.push_back(memory_pool::block(bytes));
    for (const auto& [source, type, block, offset] : prepared_.buffers.placements) {
      const Tensor tensor(type.type, type.shape,
                          {blocks[block], static_cast<char*>(blocks[block].get()) + offset});
      slot.values[number(source)] = {tensor, prepared_.wrap(tensor), /*is_planned=*/true};
    }
    for (int task = 0; task < isize(pieces); ++task) {
      Ports& ports = slot.ports.emplace_back();
      for (const Source& source : pieces[task].inputs) {
        ports.input_numbers.push_back(number(source));
        ports.inputs.push_back(&slot.values[ports.input_numbers.back()]);
      }
      for (const std::string& tensor : pieces[task].outputs) {
        ports.outputs.push_back(&slot.values[number({task, tensor})]);
      }
    }
  }
}

void LaneValues::load(int slot, const Frame& inputs, const Frame& into) {
  for (const int number : output_numbers_) {
    const auto given = into.find(sources_[number].tensor);
    if (given == into.end() || sources_[number].task == kNone) continue;
    slots_[slot].values[number] = {given->second, nullptr, /*is_planned=*/true};
  }
  for (int i = 0; i < isize(sources_); ++i) {
    slots_[slot].readers_left[i].store(readers_[i], std::memory_order_relaxed);
    if (sources_[i].task == kNone) slots_[slot].values[i].tensor = inputs.at(sources_[i].tensor);
  }
}

void LaneValues::run(int slot, int task) {
  if (!prepared_.pieces[task]) return;
  Slot& frame = slots_[slot];
  const Ports& ports = frame.ports[task];
  prepared_.pieces[task]->run(ports.inputs, ports.outputs);
  for (const int input : ports.input_numbers) {
    if (!frame.values[input].is_planned && --frame.readers_left[input] == 0)
      frame.values[input] = {};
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
    // An input that is also an output is copied: the caller may use its buffer again.
    const auto given = into.find(name);
    Value room = given == into.end() ? Value{} : Value{given->second, nullptr, /*is_planned=*/true};
    outputs[name] = room_for(room, {tensor.type(), tensor.shape()});
    std::ranges::copy(bytes_of(tensor), room.tensor.data<char>());
  }
  return outputs;
}

void LaneValues::clear(int slot) {
  for (const int number : output_numbers_) slots_[slot].values[number] = {};
  for (int i = 0; i < isize(sources_); ++i) {
    Value& value = slots_[slot].values[i];
    if (!value.is_planned && slots_[slot].readers_left[i] > 0) value = {};
  }
}

void LaneValues::cancel() {
  for (const auto& piece : prepared_.pieces) {
    if (piece) piece->cancel();
  }
}

}  // namespace parapipe
