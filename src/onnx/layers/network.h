// A piece as a plain list of layers, for the engines that cannot read ONNX. translate.h makes one.
//
// Every size is fixed, and all arithmetic is in float32. The engines' modules are separate shared
// libraries that include this header, so it uses only standard types.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <vector>

namespace parapipe::layers {

/// A tensor's sizes in ONNX's order. Those of an image are batch, channels, rows and columns.
using Sizes = std::vector<int64_t>;

inline int64_t element_count(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
}

/// Numbers that never change. Copies share them, often with the model's own weights.
class Constant {
 public:
  Constant() = default;
  Constant(std::shared_ptr<const void> owner, std::span<const float> values)
      : owner_(std::move(owner)), values_(values) {}
  explicit Constant(std::vector<float> values) {
    const auto held = std::make_shared<const std::vector<float>>(std::move(values));
    *this = {held, *held};
  }

  std::span<const float> values() const { return values_; }
  bool empty() const { return values_.empty(); }

 private:
  std::shared_ptr<const void> owner_;
  std::span<const float> values_;
};

/// Swaps the axes of sizes `rows` and `columns`, in weights that are ordered by anything, then by
/// those two, and then by `inner` further positions.
inline Constant with_axes_swapped(const Constant& weights, int64_t rows, int64_t columns,
                                  int64_t inner) {
  const std::span<const float> given = weights.values();
  std::vector<float> swapped(given.size());
  const int64_t matrix = rows * columns * inner;
  for (int64_t first = 0; first < std::ssize(given); first += matrix) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        std::copy_n(&given[first + (row * columns + column) * inner], inner,
                    &swapped[first + (column * rows + row) * inner]);
      }
    }
  }
  return Constant(std::move(swapped));
}

/// A tensor that layers read or write.
struct Operand {
  Sizes sizes;

  /// Empty if it varies from frame to frame.
  Constant constant;
};

/// A function of each element by itself.
struct Activation {
  enum class Kind {
    kIdentity,
    /// Limits x to the range from `alpha` to `beta`. A ReLU is one of these.
    kClamp,
    /// Multiplies a negative x by `alpha`.
    kLeakyRelu,
    /// Gives `alpha` * (exp(x) - 1) for a negative x.
    kElu,
    /// Limits `alpha` * x + `beta` to the range from 0 to 1.
    kHardSigmoid,
    /// x times its hard sigmoid.
    kHardSwish,
    kSigmoid,
    kSilu,
    kTanh,
    kSoftplus,
    kMish,
    kErf,
    kGelu,
    kExp,
    /// To the nearest whole number, with ties going to the even one.
    kRound,
  };

  static constexpr float kNoBound = std::numeric_limits<float>::max();

  Kind kind = Kind::kIdentity;
  float alpha = 0;
  float beta = 0;

  bool is_relu() const { return kind == Kind::kClamp && alpha == 0 && beta == kNoBound; }
};

/// The sliding window of a convolution or a pool. Each pair gives the rows and then the columns.
struct Window {
  std::array<int64_t, 2> kernel{1, 1};
  std::array<int64_t, 2> strides{1, 1};
  std::array<int64_t, 2> dilations{1, 1};

  /// At the top, left, bottom and right.
  std::array<int64_t, 4> pads{};

  /// Whether a partial window at the end still gives an output, as with ONNX's ceil_mode.
  bool rounds_up = false;

  /// Whether an average counts the padding, as with ONNX's count_include_pad.
  bool counts_pads = false;

  /// How many positions of the input one window spans, with the gaps that dilation leaves.
  int64_t extent(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
};

/// One step of a network. Each kind uses only the fields that its comment names.
struct Layer {
  enum class Kind {
    /// `window`, `groups`, `bias`, and `weights` by output channel, input channel, row and column.
    kConvolution,
    /// The same. Its padding is cut off the result, and the result's sizes give what is added.
    kTransposedConvolution,
    /// Multiplies the last axis by `weights`, which are ordered by output first, and adds `bias`.
    kDense,
    /// Two inputs whose leading axes are the same.
    kMatMul,
    /// These use `window`.
    kMaxPool,
    kAveragePool,
    /// Multiplies each channel by its one of `weights`, and adds `bias`.
    kScale,
    /// Multiplies each channel's negative elements by its one of `weights`.
    kPRelu,
    /// These have two inputs of the result's rank, which are broadcast. Either may be constant.
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kMaximum,
    kMinimum,
    /// Only applies `activation`.
    kActivation,
    /// Along `axis`.
    kSoftmax,
    /// Normalises the last axis with `numbers` = {epsilon}, and then applies `weights` and `bias`.
    kLayerNorm,
    /// Across `window.kernel[0]` channels, with `numbers` = {alpha, beta, bias}.
    kLocalResponseNorm,
    /// The kinds from here on move elements, and have no activation. The first two work along
    /// `axis`. A slice begins at `start`, and is as long as its result.
    kConcat,
    kSlice,
    kReshape,
    /// `order` is ONNX's perm.
    kTranspose,
    /// Surrounds an image by `window.pads` of the value in `numbers`.
    kPad,
    /// These resize an image to its result's rows and columns. The first only repeats pixels. The
    /// others interpolate linearly, between the centres of pixels or between the image's corners.
    kResizeNearest,
    kResizeLinear,
    kResizeLinearByCorners,
  };

  Kind kind;

  /// Positions in Network::operands.
  std::vector<int> inputs;
  int output = 0;

  Window window;
  int64_t groups = 1;
  Constant weights;
  Constant bias;
  int axis = 0;
  int64_t start = 0;
  std::vector<int64_t> order;
  std::vector<float> numbers;

  /// It is applied to the result.
  Activation activation;

  /// Names the node that it came from, for messages.
  std::string origin;

  bool moves_elements() const { return kind >= Kind::kConcat; }
};

struct Network {
  std::vector<Operand> operands;

  /// In the order in which they run.
  std::vector<Layer> layers;

  /// Positions in `operands`, in the order of the piece's ports. A port of 8-bit integers is an
  /// operand that holds those whole numbers.
  std::vector<int> inputs;
  std::vector<int> outputs;

  const Sizes& sizes(int operand) const { return operands[operand].sizes; }
};

}  // namespace parapipe::layers
