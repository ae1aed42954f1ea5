// Computes a convolution in strips of rows.
//
// ncnn takes a whole image through each phase of a convolution in turn: it pads it, unfolds or
// transforms it, multiplies, and applies the activation. A large image leaves the cache between
// those, and on a team every core reads what all the others have unfolded. A strip goes through all
// the phases on one core while it is in that core's cache, and the same core gets the same rows in
// the next layer. Each strip reads all the weights, so this pays only where those are small.
//
// A strip's input is put together row by row, with its padding. It can therefore come straight from
// the parts of a split image, which then need no join.
#pragma once

#include "backends/ncnn/module/matrices.h"

namespace parapipe::ncnn_module {

/// Whether the step is a convolution whose kernel can read and write a view of some rows.
bool may_run_in_strips(const Network& network, const Step& step);

/// How many of its result's rows a strip should have, or 0 if strips would not pay.
int64_t rows_in_a_strip(const Network& network, const Step& step, int cores);

/// Changes the step's kernels to take strips of so many rows, whose padding is already there.
void prepare_for_strips(Step& step, int64_t rows);

struct StripJob {
  const Layer& layer;
  int64_t rows;

  /// The convolution, and then any kernels that work in place.
  std::span<const std::shared_ptr<const ncnn::Layer>> kernels;

  /// The input's rows from the top, in one matrix or several, packed as the convolution wants them.
  std::vector<ncnn::Mat> input;
  ncnn::Mat result;
};

void run_in_strips(const StripJob& job, const Matrices& matrices);

}  // namespace parapipe::ncnn_module
