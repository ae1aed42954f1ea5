#include "backends/ncnn/module/kernels.h"

#include <ncnn/modelbin.h>
#include <ncnn/paramdict.h>

#include <algorithm>
#include <ranges>
#include <sstream>

namespace parapipe::ncnn_module {
namespace {

/// A list among the parameters, or a weight. ncnn may keep it, so it gets a copy.
template <typename Number>
ncnn::Mat owned_vector(std::span<const Number> numbers) {
  ncnn::Mat copy(static_cast<int>(numbers.size()));
  if (copy.empty()) throw std::bad_alloc();
  std::ranges::copy(numbers, static_cast<Number*>(copy.data));
  return copy;
}

/// Hands a kernel its weights one after another, each in the shape that it asks for.
class WeightSource final : public ncnn::ModelBin {
 public:
  explicit WeightSource(const std::vector<layers::Constant>& weights) : weights_(weights) {}

  using ncnn::ModelBin::load;
  ncnn::Mat load(int /*size*/, int /*type*/) const override {
    return owned_vector(weights_.at(next_++).values());
  }

 private:
  const std::vector<layers::Constant>& weights_;
  mutable size_t next_ = 0;
};

}  // namespace

Samples::Samples(const Sizes& whole)
    : has_batch_axis(whole.size() >= 3),
      count(has_batch_axis ? static_cast<int>(whole.front()) : 1),
      sizes(whole.begin() + (has_batch_axis ? 1 : 0), whole.end()) {}

ncnn::Mat matrix_at(void* data, const Sizes& sizes, int element_bytes, int block,
                    ncnn::Allocator* allocator) {
  const auto size = [&](int axis) { return static_cast<int>(sizes[axis]); };
  const int blocks = size(0) / block;
  const size_t bytes = static_cast<size_t>(element_bytes) * block;
  if (sizes.size() == 1) return {blocks, data, bytes, block, allocator};
  if (sizes.size() == 2) return {size(1), blocks, data, bytes, block, allocator};
  if (sizes.size() == 3) return {size(2), size(1), blocks, data, bytes, block, allocator};
  return {size(3), size(2), size(1), blocks, data, bytes, block, allocator};
}

void Kernel::prepare(ncnn::Layer& made, const ncnn::Option& options) const {
  ncnn::ParamDict dictionary;
  for (const auto& [number, value] : parameters) {
    if (const auto* integer = std::get_if<int64_t>(&value)) {
      dictionary.set(number, static_cast<int>(*integer));
    } else if (const auto* real = std::get_if<float>(&value)) {
      dictionary.set(number, *real);
    } else if (const auto* integers = std::get_if<std::vector<int>>(&value)) {
      dictionary.set(number, owned_vector<int>(*integers));
    } else {
      dictionary.set(number, owned_vector<float>(std::get<std::vector<float>>(value)));
    }
  }

  // A GPU's kernels would build the sizes into their shaders as if nothing were packed.
  if (!options.use_vulkan_compute) {
    for (const Sizes& sizes : input_sizes) made.bottom_shapes.push_back(matrix_at(nullptr, sizes));
    made.top_shapes = {matrix_at(nullptr, result_sizes)};
  }

  check_status(made.load_param(dictionary), "setting up a " + type);
  check_status(made.load_model(WeightSource(weights)), "loading the weights of a " + type);
  check_status(made.create_pipeline(options), "preparing a " + type);
}

std::string Kernel::description() const {
  std::ostringstream text;
  text << std::hexfloat << type;
  const auto add = [&](const auto& value) {
    text << ';';
    if constexpr (std::ranges::range<decltype(value)>) {
      for (const auto number : value) text << ' ' << number;
    } else {
      text << value;
    }
  };
  for (const auto& [number, value] : parameters) {
    add(number);
    std::visit(add, value);
  }
  std::ranges::for_each(input_sizes, add);
  return text.str();
}

// By default ncnn uses fp16 wherever the hardware has it.
ncnn::Option options_for(Precision precision) {
  ncnn::Option options;
  const bool is_fp16 = precision == Precision::kFp16;
  options.use_fp16_storage = options.use_fp16_packed = is_fp16;
  options.use_fp16_arithmetic = options.use_fp16_uniform = is_fp16;
  options.use_bf16_storage = options.use_bf16_packed = precision == Precision::kBf16;
  // The largest form of Winograd's method loses too many of fp16's digits.
  options.use_winograd63_convolution = !is_fp16;
  options.use_int8_inference = false;
  options.num_threads = 1;
  return options;
}

}  // namespace parapipe::ncnn_module
