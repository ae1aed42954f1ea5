#include "backends/onnxruntime/blocked_elementwise.h"

#include <array>
#include <set>
#include <unordered_map>
#include <utility>

#include "backends/onnxruntime/blocked_graph.h"
#include "backends/onnxruntime/session.h"
#include "onnx/nodes.h"

namespace parapipe::ort {
namespace {

/// Returns whether the node is an activation that is safe on a blocked tensor. The padding channels
/// go through it too. The next convolution multiplies them by zero weights, which cancels them only
/// if they are still finite, so nodes such as Log and Reciprocal are not listed.
bool is_activation(const onnx::NodeProto& node) {
  constexpr auto kStandard =
      std::to_array<std::string_view>({"Clip", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish",
                                       "LeakyRelu", "Mish", "Relu", "Sigmoid", "Softplus", "Tanh"});
  constexpr auto kFused = std::to_array<std::string_view>({"Gelu", "QuickGelu"});
  return node.domain() == "com.microsoft"
             ? contains(kFused, node.op_type())
             : contains(kStandard, node.op_type()) && is_standard(node, node.op_type());
}

bool is_arithmetic(const onnx::NodeProto& node) {
  return is_standard(node, "Add") || is_standard(node, "Sub") || is_standard(node, "Mul");
}

bool may_run_blocked(const onnx::NodeProto& node) {
  return is_activation(node) || is_arithmetic(node) || is_standard(node, "ReduceMean") ||
         is_standard(node, "Concat") || is_standard(node, "Split");
}

/// Asks ONNX Runtime for the types of the tensors that may become blocked: the results of
/// ReorderOutput nodes, and of the suitable nodes that follow them. It reports types only for a
/// model's outputs, so they are made outputs of a copy. Returns nothing if no node could be
/// rewritten, which saves creating the session.
FixedTypes infer_candidate_types(const Library& library, OnnxModel model) {
  onnx::GraphProto& graph = *model.proto.mutable_graph();
  forget_stated_sizes(graph);
  std::set<std::string> asked;
  bool is_worthwhile = false;
  for (const onnx::NodeProto& node : graph.node()) {
    const bool is_reorder = is_blocked(node, "ReorderOutput");
    const bool follows =
        may_run_blocked(node) &&
        std::ranges::any_of(node.input(), [&](auto& tensor) { return asked.contains(tensor); });
    is_worthwhile = is_worthwhile || follows;
    if (is_reorder || follows) asked.insert(node.output().begin(), node.output().end());
  }
  if (!is_worthwhile) return {};
  for (const auto& output : graph.output()) asked.erase(output.name());
  for (const std::string& tensor : asked) graph.add_output()->set_name(tensor);
  return Session(library, model, {.for_speed = false}).output_types();
}

/// Moves ReorderOutput nodes down the graph, past every node that can work on blocked tensors. The
/// constructor does all the work.
///
/// It visits the nodes in order, and remembers the NCHW tensors that also exist in blocked form. A
/// suitable node is changed to read and write the blocked forms, and a new ReorderOutput restores
/// its original result for any reader that needs it. A ReorderInput of such a tensor is bypassed.
/// Reorder nodes that end up with no readers are left for the caller to remove.
class ElementwiseRewriter {
 public:
  ElementwiseRewriter(onnx::GraphProto& graph, FixedTypes types, int64_t block)
      : graph_(graph),
        types_(std::move(types)),
        block_(block),
        added_(graph, "parapipe: blocked ") {
    for (const onnx::TensorProto& tensor : graph.initializer()) constants_[tensor.name()] = &tensor;
    for (int position = 0, count = graph.node_size(); position < count; ++position) {
      visit(*graph.mutable_node(position));
    }
  }

 private:
  struct BlockedImage {
    /// The name of the tensor in the blocked layout.
    std::string blocked;
    /// Images of the same group have the same shape, even if its sizes are open. A group is named
    /// after its first tensor.
    std::string shape_group;
  };

  void visit(onnx::NodeProto& node) {
    for (std::string& tensor : *node.mutable_input()) {
      if (const auto other = renamed_.find(tensor); other != renamed_.end()) tensor = other->second;
    }
    if (is_blocked(node, "ReorderOutput") && is_image(node.output(0))) {
      blocked_images_[node.output(0)] = {node.input(0), node.output(0)};
    } else if (is_blocked(node, "ReorderInput") && blocked_images_.contains(node.input(0))) {
      renamed_[node.output(0)] = blocked_images_[node.input(0)].blocked;
    } else if (may_run_blocked(node) &&
               std::ranges::all_of(node.output(), [&](auto& out) { return is_image(out); })) {
      try_to_block(node);
    }
  }

  /// Returns whether the tensor is float32 NCHW with a known number of channels.
  bool is_image(const std::string& tensor) const {
    const auto found = types_.find(tensor);
    return found != types_.end() && found->second.type == DType::kFloat32 &&
           found->second.shape.size() == 4 && found->second.shape[1] > 0;
  }
  const Shape& shape(const std::string& tensor) const { return types_.at(tensor).shape; }

  bool is_scalar(const std::string& tensor) const {
    const auto found = constants_.find(tensor);
    return found != constants_.end() &&
           std::ranges::all_of(found->second->dims(), [](int64_t size) { return size == 1; });
  }

  bool have_same_shape(const std::string& a, const std::string& b) const {
    return blocked_images_.at(a).shape_group == blocked_images_.at(b).shape_group ||
           (shape(a) == shape(b) && shape(a)[2] > 0 && shape(a)[3] > 0);
  }

  /// Returns whether a ReduceMean is over rows and columns, which makes it a global average pool.
  bool averages_each_channel(const onnx::NodeProto& node) const {
    Shape axes = integers_attribute(node, "axes");
    if (node.input_size() > 1 && constants_.contains(node.input(1))) {
      const Tensor held = tensor_from_proto(*constants_.at(node.input(1)));
      axes.assign(held.data<int64_t>(), held.data<int64_t>() + held.size());
    }
    for (int64_t& axis : axes) axis = (axis + 4) % 4;
    std::ranges::sort(axes);
    return axes == Shape{2, 3};
  }

  /// Changes the node to work on blocked tensors, if its inputs have a blocked form and the result
  /// would be the same.
  void try_to_block(onnx::NodeProto& node) {
    if (is_arithmetic(node)) {
      try_to_block_arithmetic(node);
      return;
    }

    const std::string first = node.input(0);
    if (!blocked_images_.contains(first)) return;

    if (is_activation(node)) {
      use_blocked_tensors(node, blocked_images_[first].shape_group);
    } else if (is_standard(node, "ReduceMean")) {
      if (!averages_each_channel(node)) return;
      change_to_blocked_type(node, "GlobalAveragePool");
      node.mutable_input()->DeleteSubrange(1, node.input_size() - 1);
      use_blocked_tensors(node, "");
    } else if (moves_whole_blocks(node)) {
      use_blocked_tensors(node, "");
    }
  }

  /// Returns whether a Concat or a Split works along the channels and only at the borders of
  /// blocks. It then moves the same runs of memory in both layouts.
  bool moves_whole_blocks(const onnx::NodeProto& node) const {
    const auto has_blocked_form = [&](const std::string& tensor) {
      return blocked_images_.contains(tensor);
    };
    const auto has_whole_blocks = [&](const std::string& tensor) {
      return shape(tensor)[1] % block_ == 0;
    };

    const int64_t axis = (integer_attribute(node, "axis", 0) + 4) % 4;
    if (axis != 1) return false;
    if (!is_standard(node, "Concat")) return std::ranges::all_of(node.output(), has_whole_blocks);
    return std::ranges::all_of(node.input(), has_blocked_form) &&
           std::ranges::all_of(node.input(), has_whole_blocks);
  }

  /// Handles an Add, Sub or Mul with a blocked image on either side. Broadcasting would pair the
  /// wrong elements in the blocked layout, so the other side must be a scalar or an image of the
  /// same shape. The one exception is a Mul by a factor for each channel, as in
  /// squeeze-and-excitation.
  void try_to_block_arithmetic(onnx::NodeProto& node) {
    for (int side = 0; side < 2; ++side) {
      const std::string image = node.input(side);
      const std::string other = node.input(1 - side);
      if (!blocked_images_.contains(image)) continue;
      if (is_scalar(other) || (blocked_images_.contains(other) && have_same_shape(image, other))) {
        use_blocked_tensors(node, blocked_images_[image].shape_group);
        return;
      }

      const int64_t channels = shape(image)[1];
      if (!is_standard(node, "Mul") || !blocked_images_.contains(other) ||
          shape(other) != Shape{1, channels, 1, 1}) {
        continue;
      }

      // That equals a 1x1 depthwise convolution with the factors as its weights, for which there is
      // a blocked kernel.
      change_to_blocked_type(node, "Conv");
      set_integer(node, "group", (channels + block_ - 1) / block_ * block_);
      node.set_input(0, image);
      node.set_input(1, added_.reshaped(blocked_images_[other].blocked, {-1, 1, 1, 1}));
      use_blocked_tensors(node, blocked_images_[image].shape_group);
      return;
    }
  }

  static void change_to_blocked_type(onnx::NodeProto& node, const char* type) {
    node.set_domain(kBlockedDomain);
    node.set_op_type(type);
    node.clear_attribute();
  }

  /// Makes the node read and write blocked tensors, and adds a ReorderOutput that restores each
  /// original output. The outputs join `shape_group`. If that is empty, each starts a new group.
  void use_blocked_tensors(onnx::NodeProto& node, const std::string& shape_group) {
    for (std::string& tensor : *node.mutable_input()) {
      if (blocked_images_.contains(tensor)) tensor = blocked_images_[tensor].blocked;
    }
    for (std::string& tensor : *node.mutable_output()) {
      const std::string nchw = std::exchange(tensor, added_.name());
      blocked_images_[nchw] = {tensor, shape_group.empty() ? nchw : shape_group};
      onnx::NodeProto& reorder = add_node(graph_, "ReorderOutput", {tensor}, nchw);
      reorder.set_domain(kBlockedDomain);
      set_integer(reorder, "channels", shape(nchw)[1]);
    }
  }

  onnx::GraphProto& graph_;
  FixedTypes types_;
  int64_t block_;
  Additions added_;
  std::unordered_map<std::string, const onnx::TensorProto*> constants_;
  /// The tensors that also exist in the blocked layout, by the name of their NCHW form.
  std::unordered_map<std::string, BlockedImage> blocked_images_;
  /// For the result of each bypassed ReorderInput, the blocked tensor that its readers use instead.
  std::unordered_map<std::string, std::string> renamed_;
};

}  // namespace

void keep_elementwise_blocked(const Library& library, OnnxModel& model) {
  FixedTypes types = infer_candidate_types(library, model);
  if (types.empty()) return;
  const ElementwiseRewriter done(*model.proto.mutable_graph(), std::move(types),
                                 block_size(library));
}

}  // namespace parapipe::ort
