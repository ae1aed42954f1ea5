#include "backends/ncnn/module/strips.h"

#include <cstring>

#include "backends/ncnn/module/loops.h"

namespace parapipe::ncnn_module {
namespace {

/// Larger weights would push a strip out of its core's cache.
constexpr size_t kMostWeightBytes = 400'000;

/// A single core gains only on an input that does not fit in its cache.
constexpr int64_t kLeastBytesForOneCore = 1'000'000;

/// With fewer, the products are too narrow to be quick.
constexpr int64_t kLeastPixels = 320;

/// Winograd's method works on tiles of 2, 4 or 6 rows, and needs more of those.
constexpr int64_t kWinogradRows = 12;
constexpr int64_t kLeastWinogradPixels = 450;

int64_t rows_read(const layers::Window& window, int64_t result_rows) {
  return (result_rows - 1) * window.strides[0] + window.extent(0);
}

char* row_of(const ncnn::Mat& image, int channel, int64_t row) {
  return static_cast<char*>(image.data) + (channel * image.cstep + row * image.w) * image.elemsize;
}

/// So many rows of the padded input, from the row `first` of the input itself, which may be
/// negative.
ncnn::Mat padded_rows(const StripJob& job, int64_t first, int64_t count, const Matrices& matrices) {
  const std::array<int64_t, 4>& pads = job.layer.window.pads;
  const ncnn::Mat& any = job.input.front();

  // By row: the matrix that has it, or null for padding, and where it is in that.
  std::vector<std::pair<const ncnn::Mat*, int64_t>> sources(count);
  for (int64_t top = 0; const ncnn::Mat& part : job.input) {
    const int64_t from = std::max(first, top);
    const int64_t to = std::min(first + count, top + part.h);
    if (to - from == count && pads[1] + pads[3] == 0) return range_of(part, 1, from - top, count);
    for (int64_t row = from; row < to; ++row) sources[row - first] = {&part, row - top};
    top += part.h;
  }

  const ncnn::Mat padded = matrices.make(
      {int64_t{any.c} * any.elempack, count, any.w + pads[1] + pads[3]}, packing_of(any));
  const size_t pixel = any.elemsize;
  share_iterations(any.c, [&](int channel) {
    for (int64_t row = 0; row < count; ++row) {
      char* const target = row_of(padded, channel, row);
      const auto [part, own_row] = sources[row];
      if (part == nullptr) {
        std::memset(target, 0, padded.w * pixel);
        continue;
      }
      std::memset(target, 0, pads[1] * pixel);
      std::memcpy(target + pads[1] * pixel, row_of(*part, channel, own_row), any.w * pixel);
      std::memset(target + (pads[1] + any.w) * pixel, 0, pads[3] * pixel);
    }
  });
  return padded;
}

void run_strip(const StripJob& job, int64_t first_row, const Matrices& matrices) {
  const layers::Window& window = job.layer.window;
  const int64_t rows = std::min(job.rows, job.result.h - first_row);
  const ncnn::Mat input = padded_rows(job, first_row * window.strides[0] - window.pads[0],
                                      rows_read(window, rows), matrices);

  const ncnn::Mat place = range_of(job.result, 1, first_row, rows);
  ncnn::Mat made = place;
  const ncnn::Layer& convolution = *job.kernels.front();
  check_status(convolution.forward(input, made, matrices.options_of(convolution)),
               job.layer.origin);
  for (const auto& kernel : job.kernels.subspan(1)) {
    const Packing wanted = matrices.packing_for(*kernel, made);
    if (packing_of(made) != wanted) made = matrices.repacked(made, wanted);
    check_status(kernel->forward_inplace(made, matrices.options_of(*kernel)), job.layer.origin);
  }
  matrices.copy(made, place);
}

}  // namespace

// Other grouped convolutions take ranges of channels, whose spacing they assume.
bool may_run_in_strips(const Network& network, const Step& step) {
  const Layer& layer = step.layer;
  if (step.kernels.empty() || !step.kernels.front().type.starts_with("Convolution")) return false;

  const int64_t inputs = network.sizes(layer.inputs.front())[1];
  const int64_t outputs = network.sizes(layer.output)[1];
  const bool is_depthwise = layer.groups == inputs && inputs == outputs;
  return outputs % kSmallestBlock == 0 && (layer.groups == 1 || is_depthwise);
}

int64_t rows_in_a_strip(const Network& network, const Step& step, int cores) {
  if (step.kernels.front().weights.front().values().size_bytes() > kMostWeightBytes) return 0;

  const layers::Window& window = step.layer.window;
  const Sizes input = Samples(network.sizes(step.layer.inputs.front())).sizes;
  const Sizes result = Samples(network.sizes(step.layer.output)).sizes;
  const bool is_winograd = step.layer.groups == 1 &&
                           window.kernel == std::array<int64_t, 2>{3, 3} &&
                           window.strides == layers::Window().strides;

  // Rows that two strips both read should be few beside the others.
  const int64_t unit = is_winograd ? kWinogradRows : 2;
  const int64_t pixels = is_winograd ? kLeastWinogradPixels : kLeastPixels;
  const int64_t least_rows = std::max((pixels + result[2] - 1) / result[2], 2 * window.kernel[0]);
  const int64_t rows = (least_rows + unit - 1) / unit * unit;

  const int64_t strips = (result[1] + rows - 1) / rows;
  const int64_t input_bytes = layers::element_count(input) * int64_t{sizeof(float)};
  const bool is_worthwhile = cores > 1 || input_bytes > kLeastBytesForOneCore;
  return is_worthwhile && strips >= 2 * cores ? rows : 0;
}

void prepare_for_strips(Step& step, int64_t rows) {
  constexpr std::array kPaddingParameters = {4, 14, 15, 16};
  const layers::Window& window = step.layer.window;
  Kernel& convolution = step.kernels.front();
  for (const int number : kPaddingParameters) convolution.parameters[number] = int64_t{0};

  Sizes& input = convolution.input_sizes.front();
  input[1] = rows_read(window, rows);
  input[2] += window.pads[1] + window.pads[3];
  convolution.result_sizes[1] = rows;
}

// A single strip leaves the team free for the kernel's own loops.
void run_in_strips(const StripJob& job, const Matrices& matrices) {
  const auto strips = static_cast<int>((job.result.h + job.rows - 1) / job.rows);
  if (strips == 1) return run_strip(job, 0, matrices);

  layers::ChunkErrors errors(strips);
  share_iterations(strips, [&](int strip) {
    errors.catch_from(strip, [&] { run_strip(job, strip * job.rows, matrices); });
  });
  errors.throw_the_first();
}

}  // namespace parapipe::ncnn_module
