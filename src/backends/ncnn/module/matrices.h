// ncnn's matrices on the CPU: the forms that its kernels expect, and copies between those forms.
//
// A kernel takes a matrix whose first axis is packed in blocks, as large as the CPU's vectors allow
// and the axis divides into. An image is then in Layout::kChannelBlocks.
#pragma once

#include <ncnn/allocator.h>

#include "backends/ncnn/module/steps.h"

namespace parapipe::ncnn_module {

inline constexpr int kSmallestBlock = 4;

/// The most float32 channels that ncnn puts into a block on this CPU.
int largest_block();

class HostAllocator final : public ncnn::Allocator {
 public:
  explicit HostAllocator(layers::Host& host) : host_(host) {}

  void* fastMalloc(size_t bytes) override { return host_.allocate(bytes); }
  void fastFree(void* block) override { host_.release(block); }

 private:
  layers::Host& host_;
};

/// How the elements of a matrix lie in memory.
struct Packing {
  int element_bytes = sizeof(float);
  int block = 1;

  bool operator==(const Packing&) const = default;
};

Packing packing_of(const ncnn::Mat& matrix);

/// Whether the channels of a matrix are as far apart as ncnn itself would put them.
bool has_usual_spacing(const ncnn::Mat& matrix);

/// Thread safe. Its copies are parallel loops, as those of the kernels are.
class Matrices {
 public:
  Matrices(Precision precision, int threads, layers::Host& host);
  Matrices(const Matrices&) = delete;
  Matrices& operator=(const Matrices&) = delete;

  /// What this kernel is prepared and run with. One that lacks the half precision must not be told
  /// of it, or it would pass that on to the kernels that it is made of.
  const ncnn::Option& options_of(const ncnn::Layer& kernel) const {
    return takes_half(kernel) ? options_ : exact_options_;
  }

  /// Tells the kernels that are prepared with these options from all others.
  std::string description() const;

  /// The packing in which kernels give a matrix whose first axis has this size.
  Packing usual_packing(int64_t first_size) const;

  /// The one in which this kernel takes the matrix.
  Packing packing_for(const ncnn::Layer& kernel, const ncnn::Mat& matrix) const;

  ncnn::Mat make(const Sizes& sizes, Packing packing) const;

  /// Views of memory that is not ncnn's, with no gaps between the channels. A kernel writes into
  /// one that it is given for its result, if it has the packing that the kernel would choose.
  ncnn::Mat view(void* data, const Sizes& sizes, Packing packing) const;

  /// The two must have the same sizes, and may differ in all else.
  void copy(const ncnn::Mat& from, const ncnn::Mat& to) const;

  /// A new matrix with the same elements.
  ncnn::Mat repacked(const ncnn::Mat& matrix, Packing packing) const;

 private:
  bool takes_half(const ncnn::Layer& kernel) const;
  Packing packing_with(int element_bytes, int64_t first_size) const;
  void cast(const ncnn::Mat& from, ncnn::Mat& to) const;

  Precision precision_;
  mutable HostAllocator allocator_;
  ncnn::Option options_;
  ncnn::Option exact_options_;
};

/// A view of some positions along the first axis of an image, or along its rows. Those of the first
/// axis must be whole blocks.
ncnn::Mat range_of(const ncnn::Mat& image, int axis, int64_t start, int64_t length);

}  // namespace parapipe::ncnn_module
