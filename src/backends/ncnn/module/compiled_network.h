// A network as it is made ready for the CPU: its kernels, and where each result is written.
#pragma once

#include <optional>

#include "backends/ncnn/module/matrices.h"

namespace parapipe::ncnn_module {

/// A place that an operand should be written to in the first place, to save a copy.
struct Home {
  /// The position among the outputs, or else -1.
  int output = -1;

  /// Otherwise the image that it is joined into, and its first channel there.
  int within = -1;
  int64_t first_channel = 0;
};

/// All that is the same in every run.
class CompiledNetwork {
 public:
  CompiledNetwork(const layers::ProgramRequest& request, layers::Host& host);

  /// Whether the step joins or slices images along this axis of a sample.
  bool moves_along(const Step& step, Layer::Kind kind, int axis) const;

  /// Whether the step is a Concat whose inputs can each be seen as a range of its result.
  bool joins_ranges(const Step& step) const;

  Packing usual_packing(int operand) const {
    return matrices.usual_packing(samples[operand].sizes.front());
  }

  /// Its layers are in `steps`.
  Network network;
  std::vector<Form> input_forms;
  std::vector<Form> output_forms;
  Matrices matrices;

  /// By step. One that runs in strips (strips.h) has their number of rows, and any other has 0.
  std::vector<Step> steps;
  std::vector<std::vector<std::shared_ptr<const ncnn::Layer>>> kernels;
  std::vector<int64_t> strip_rows;

  /// By operand.
  std::vector<Samples> samples;
  std::vector<std::optional<Home>> homes;

  /// By operand, whether it is a join of rows that is never made, since only strips read it.
  std::vector<bool> stays_in_parts;

 private:
  void choose_strips(int cores);
  void find_homes();
};

}  // namespace parapipe::ncnn_module
