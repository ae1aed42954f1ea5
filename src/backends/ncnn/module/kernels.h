// ncnn's kernels, which it calls layers, and the matrices that they work on.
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

/// Throws unless one of ncnn's functions has succeeded.
inline void check_status(int status, const std::string& what) {
  constexpr int kOutOfMemory = -100;
  if (status == 0) return;
  throw std::runtime_error(what + (status == kOutOfMemory ? ": out of memory" : ": it failed"));
}

ncnn::Option options_for(Precision precision);

}  // namespace parapipe::ncnn_module
