// Chooses ncnn's kernels for each layer. ncnn calls them layers too, and numbers their parameters.
// The CPU and Vulkan have the same ones, so both of their programs start from here.
#pragma once

#include <ncnn/layer.h>

#include <map>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "backends/layer_module.h"

namespace parapipe::ncnn_module {

using layers::Layer;
using layers::Network;
using layers::Sizes;

/// ncnn has no axis for the batch. A tensor of three axes or more is therefore a list of samples,
/// each of which is one of ncnn's matrices and goes through the kernels by itself.
struct Samples {
  explicit Samples(const Sizes& whole);

  /// The axis of a sample that stands for this one of the whole tensor. The batch's is -1.
  int axis(int of_whole) const { return has_batch_axis ? of_whole - 1 : of_whole; }

  bool has_batch_axis;
  int count;

  /// Of one sample, outermost first. ncnn packs the first of them into blocks.
  Sizes sizes;
};

/// A matrix of these sizes, with `block` positions of the first axis next to each other in memory.
/// It does not own `data`, which may be null.
ncnn::Mat matrix_at(void* data, const Sizes& sizes, int element_bytes = sizeof(float),
                    int block = 1, ncnn::Allocator* allocator = nullptr);

/// One of ncnn's kernels, before it is made.
struct Kernel {
  using Parameter = std::variant<int64_t, float, std::vector<int>, std::vector<float>>;

  std::string type;
  std::map<int, Parameter> parameters;
  std::vector<layers::Constant> weights;

  /// The sizes of one sample of each input and of the result, by which some choose their method.
  std::vector<Sizes> input_sizes;
  Sizes result_sizes;

  /// Whether its input is also the second input of the next kernel that takes two.
  bool keeps_input = false;

  /// Gives a new kernel of this type its parameters and weights, and has it prepare them.
  void prepare(ncnn::Layer& made, const ncnn::Option& options) const;

  /// All but the weights as bytes, to tell kernels apart by.
  std::string description() const;
};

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

/// Throws unless one of ncnn's functions has succeeded.
inline void check_status(int status, const std::string& what) {
  constexpr int kOutOfMemory = -100;
  if (status == 0) return;
  throw std::runtime_error(what + (status == kOutOfMemory ? ": out of memory" : ": it failed"));
}

ncnn::Option options_for(Precision precision);

}  // namespace parapipe::ncnn_module
