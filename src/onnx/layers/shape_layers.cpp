// The rules for nodes that move elements about: reshapes, joins, slices, padding and resizing.
#include <bit>

#include "onnx/layers/translation.h"

namespace parapipe::layers {
namespace {

void translate_identity(Translation& at) {
  at.require(at.node().op_type() != "Dropout" || !at.has_input(2) || at.scalar(2) == 0,
             "training is not covered");
  at.set_output(at.operand(0));
}

int add_reshape(Translation& at, int operand, const Sizes& result) {
  const Sizes given = at.sizes_of(operand);
  at.require(element_count(result) == element_count(given), "its shape does not fit its input");
  return result == given ? operand : at.add_layer({Layer::Kind::kReshape, {operand}}, result);
}

// In the shape that it is given, 0 keeps the input's size, and -1 takes what is left.
void translate_reshape(Translation& at) {
  const Sizes given = at.sizes(0);
  Sizes result = at.integers(1);
  for (int axis = 0; axis < std::min(isize(result), isize(given)); ++axis) {
    if (result[axis] == 0) result[axis] = given[axis];
  }
  at.require(!contains(result, 0), "an empty result is not covered");
  if (const int open = index_of(result, -1); open != kNone) {
    result[open] = element_count(given) / -element_count(result);
  }
  at.set_output(add_reshape(at, at.operand(0), result));
}

void translate_flatten(Translation& at) {
  const Sizes given = at.sizes(0);
  const int axis = at.axis(integer_attribute(at.node(), "axis", 1), isize(given));
  const int64_t rows = element_count({given.begin(), given.begin() + axis});
  at.set_output(add_reshape(at, at.operand(0), {rows, element_count(given) / rows}));
}

// With no list of axes, it removes all those of size 1.
void translate_squeeze(Translation& at) {
  const Sizes given = at.sizes(0);
  std::vector<int> removed;
  for (const int64_t axis : at.list(1, "axes")) removed.push_back(at.axis(axis, isize(given)));

  Sizes result;
  for (int axis = 0; axis < isize(given); ++axis) {
    const bool is_kept = removed.empty() ? given[axis] != 1 : !contains(removed, axis);
    if (is_kept) result.push_back(given[axis]);
  }
  at.set_output(add_reshape(at, at.operand(0), result));
}

void translate_unsqueeze(Translation& at) {
  Sizes result = at.sizes(0);
  std::vector<int64_t> added = at.list(1, "axes");
  for (int64_t& axis : added) axis = at.axis(axis, isize(result) + isize(added));
  std::ranges::sort(added);
  at.require(std::ranges::adjacent_find(added) == added.end(), "an axis is listed twice");

  for (const int64_t axis : added) result.insert(result.begin() + axis, 1);
  at.set_output(add_reshape(at, at.operand(0), result));
}

void translate_transpose(Translation& at) {
  const Sizes given = at.sizes(0);
  const std::vector<int> axes = indices(isize(given));
  const Shape order = integers_attribute(at.node(), "perm", {axes.rbegin(), axes.rend()});
  at.require(std::ranges::is_permutation(order, axes), "its order does not fit its input");

  Sizes result;
  for (const int64_t axis : order) result.push_back(given[axis]);
  at.emit({.kind = Layer::Kind::kTranspose, .order = order}, result);
}

void translate_concat(Translation& at) {
  Layer layer{Layer::Kind::kConcat};
  for (int input = 0; input < at.node().input_size(); ++input) {
    layer.inputs.push_back(at.is_constant(input)
                               ? at.add_constant(at.constant(input).shape(), at.floats(input))
                               : at.operand(input));
  }
  if (layer.inputs.size() == 1) return at.set_output(layer.inputs.front());

  Sizes result = at.sizes_of(layer.inputs.front());
  layer.axis = at.axis(integer_attribute(at.node(), "axis", 1), isize(result));
  result[layer.axis] = 0;
  for (const int member : layer.inputs) result[layer.axis] += at.sizes_of(member).at(layer.axis);
  at.emit(std::move(layer), result);
}

int add_slice(Translation& at, int operand, int axis, int64_t from, int64_t to) {
  Sizes result = at.sizes_of(operand);
  at.require(0 <= from && to <= result[axis], "it reads beyond its input");
  if (to - from == result[axis]) return operand;

  result[axis] = to - from;
  return at.add_layer(
      {.kind = Layer::Kind::kSlice, .inputs = {operand}, .axis = axis, .start = from}, result);
}

void translate_slice(Translation& at) {
  const Sizes given = at.sizes(0);
  const std::vector<int64_t> starts = at.list(1, "starts");
  const std::vector<int64_t> ends = at.list(2, "ends");
  const std::vector<int64_t> axes = at.list(3, "axes");
  const std::vector<int64_t> steps = at.list(4, "steps");
  at.require(std::ranges::count(steps, 1) == isize(steps), "only steps of 1 are covered");

  int result = at.operand(0);
  for (int i = 0; i < isize(starts); ++i) {
    const int axis = at.axis(axes.empty() ? i : axes.at(i), isize(given));
    const auto position = [size = given[axis]](int64_t stated) {
      return std::clamp<int64_t>(stated < 0 ? stated + size : stated, 0, size);
    };
    result = add_slice(at, result, axis, position(starts[i]), position(ends.at(i)));
  }
  at.set_output(result);
}

// With no list of lengths, the parts are equal, except that the last may be shorter.
void translate_split(Translation& at) {
  const Sizes given = at.sizes(0);
  const int axis = at.axis(integer_attribute(at.node(), "axis", 0), isize(given));
  const int count = at.node().output_size();
  std::vector<int64_t> lengths = at.list(1, "split");
  if (lengths.empty()) lengths.assign(count, (given[axis] + count - 1) / count);

  int64_t from = 0;
  for (int output = 0; output < count; ++output) {
    const int64_t to = std::min(from + lengths.at(output), given[axis]);
    at.set_output(add_slice(at, at.operand(0), axis, from, to), output);
    from = to;
  }
}

void translate_gather(Translation& at) {
  Sizes result = at.sizes(0);
  const int axis = at.axis(integer_attribute(at.node(), "axis", 0), isize(result));
  at.require(at.constant(1).size() == 1, "only a single index is covered");
  const int64_t stated = at.integers(1).front();
  const int64_t index = stated < 0 ? stated + result[axis] : stated;
  const int slice = add_slice(at, at.operand(0), axis, index, index + 1);

  // The axes of the index, which are all of size 1, take the place of the gathered one.
  result.insert(result.erase(result.begin() + axis), at.constant(1).shape().size(), 1);
  at.set_output(add_reshape(at, slice, result));
}

void translate_pad(Translation& at) {
  Sizes result = at.sizes(0);
  const std::vector<int64_t> pads = at.list(1, "pads");
  at.require(text_attribute(at.node(), "mode", "constant") == "constant" && !at.has_input(3) &&
                 pads.size() == 8 && std::ranges::min(pads) >= 0 &&
                 pads[0] + pads[1] + pads[4] + pads[5] == 0,
             "only a constant border around an image is covered");

  const double value = at.has_input(2) ? at.scalar(2) : real_attribute(at.node(), "value", 0);
  result.at(2) += pads[2] + pads[6];
  result.at(3) += pads[3] + pads[7];
  at.emit({.kind = Layer::Kind::kPad,
           .window = {.pads = {pads[2], pads[3], pads[6], pads[7]}},
           .numbers = {static_cast<float>(value)}},
          result);
}

/// Before opset 11 a Resize has only scales, and works as an Upsample does.
bool resizes_as_upsample(const Translation& at) {
  constexpr int64_t kFirstOpsetWithModes = 11;
  return at.opset() < kFirstOpsetWithModes;
}

Sizes resized_sizes(const Translation& at) {
  if (at.has_input(3)) return at.integers(3);

  Sizes result = at.sizes(0);
  const Constant scales = at.floats(resizes_as_upsample(at) ? 1 : 2);
  at.require(scales.values().size() == result.size(), "its scales do not fit its input");
  for (int axis = 0; axis < isize(result); ++axis) {
    // A position is found by the scale, which the layer knows only as the ratio of the sizes.
    const double size = static_cast<double>(scales.values()[axis]) * result[axis];
    result[axis] = static_cast<int64_t>(size);
    at.require(static_cast<double>(result[axis]) == size, "its scales do not give whole sizes");
  }
  return result;
}

// Engines round a nearest position in different ways, which agree if the factor is a power of two.
void translate_resize(Translation& at) {
  const onnx::NodeProto& node = at.node();
  at.require(at.sizes(0).size() == 4 && find_attribute(node, "axes") == nullptr &&
                 integer_attribute(node, "antialias", 0) == 0 &&
                 text_attribute(node, "keep_aspect_ratio_policy", "stretch") == "stretch",
             "only a plain resizing of an image is covered");
  const Sizes given = at.sizes(0);
  const Sizes result = resized_sizes(at);
  at.require(result.size() == 4 && result[0] == given[0] && result[1] == given[1],
             "only rows and columns are resized");

  const bool is_old = resizes_as_upsample(at);
  const std::string mode = text_attribute(node, "mode", "nearest");
  const std::string positions =
      text_attribute(node, "coordinate_transformation_mode", is_old ? "asymmetric" : "half_pixel");
  if (mode == "nearest") {
    const std::string rounding =
        text_attribute(node, "nearest_mode", is_old ? "floor" : "round_prefer_floor");
    const auto is_doubled = [&](int axis) {
      return result[axis] % given[axis] == 0 &&
             std::has_single_bit(static_cast<uint64_t>(result[axis] / given[axis]));
    };
    const bool repeats = (positions == "asymmetric" && rounding == "floor") ||
                         (positions == "half_pixel" && rounding.starts_with("round"));
    at.require(repeats && is_doubled(2) && is_doubled(3),
               "only repeating each pixel by a power of two is covered");
    return at.emit({Layer::Kind::kResizeNearest}, result);
  }

  const bool is_by_corners = positions == "align_corners";
  at.require(mode == "linear" && (is_by_corners || positions.ends_with("half_pixel")) &&
                 std::min({given[2], given[3], result[2], result[3]}) > 1,
             "its mode is not covered");
  at.emit({is_by_corners ? Layer::Kind::kResizeLinearByCorners : Layer::Kind::kResizeLinear},
          result);
}

}  // namespace

NodeRules shape_layers() {
  return {{"Concat", translate_concat},       {"Dropout", translate_identity},
          {"Flatten", translate_flatten},     {"Gather", translate_gather},
          {"Identity", translate_identity},   {"Pad", translate_pad},
          {"Reshape", translate_reshape},     {"Resize", translate_resize},
          {"Slice", translate_slice},         {"Split", translate_split},
          {"Squeeze", translate_squeeze},     {"Transpose", translate_transpose},
          {"Unsqueeze", translate_unsqueeze}, {"Upsample", translate_resize}};
}

}  // namespace parapipe::layers
