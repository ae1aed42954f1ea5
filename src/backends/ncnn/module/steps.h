// Chooses ncnn's kernels for each layer. The CPU and Vulkan have the same ones, so both of their
// programs start from here.
#pragma once

#include <vector>

#include "backends/ncnn/module/kernels.h"

namespace parapipe::ncnn_module {

/// GELU by its definition, for where ncnn's own kernel is only an approximation.
std::vector<Kernel> gelu_from_erf();

/// What a program does for one layer.
struct Step {
  /// Its weights are left out, since the kernels have their own form of them.
  Layer layer;

  /// The operands that no later step reads.
  std::vector<int> last_reads;

  /// The first reads `layer.inputs`, and each later one reads the result of the one before. There
  /// are none if the layer only chooses among samples, or puts lists of them together.
  std::vector<Kernel> kernels;
};

/// Throws std::runtime_error, naming the node, if ncnn has no kernels for a layer.
std::vector<Step> plan_steps(const Network& network);

/// Whether the step's result has another number of samples than its input, and it is not one that
/// only chooses among them.
bool regroups_samples(const Network& network, const Step& step);

/// The samples of the result of a step that has no kernels.
template <typename Matrix>
std::vector<Matrix> chosen_samples(const Network& network, const Layer& layer,
                                   const std::vector<std::vector<Matrix>>& values) {
  std::vector<Matrix> all;
  for (const int input : layer.inputs) {
    all.insert(all.end(), values[input].begin(), values[input].end());
  }
  const auto first = all.begin() + layer.start;
  return {first, first + network.sizes(layer.output).front()};
}

}  // namespace parapipe::ncnn_module
