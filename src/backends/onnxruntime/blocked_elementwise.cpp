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

/// These keep the padding of the channels finite, so that zero weights still cancel it.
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

bool is_candidate(const onnx::NodeProto& node) {
  return is_activation(node) || is_arithmetic(node) || is_standard(node, "ReduceMean") ||
         is_standard(node, "Concat") || is_standard(node, "Split");
}

/// The sizes of the tensors that may become blocked. Empty if none would.
FixedTypes ask_sizes(const Library& library, OnnxModel model) {
  onnx::GraphProto& graph = *model.proto.mutable_graph();
  forget_stated_sizes(graph);
  std::set<std::string> asked;
  bool is_worthwhile = false;
  for (const onnx::NodeProto& node : graph.node()) {
    const bool is_reorder = is_blocked(node, "ReorderOutput");
    const bool follows = is_candidate(node) && std::ranges::any_of(node.input(), [&](auto& tensor) {
                           return asked.contains(tensor);
                         });
    is_worthwhile = is_worthwhile || follows;
    if (is_reorder || follows) asked.insert(node.output().begin(), node.output().end());
  }
  if (!is_worthwhile) return {};
  for (const auto& output : graph.output()) asked.erase(output.name());
  for (const std::string& tensor : asked) graph.add_output()->set_name(tensor);
  return Session(library, model, {.for_speed = false}).output_types();
}

class Sinker {
 public:
  Sinker(onnx::GraphProto& graph, FixedTypes types, int64_t block)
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
  struct Image {
    std::string blocked;
    /// Images of one family have one shape, even where that is not known.
    std::string family;
  };

  void visit(onnx::NodeProto& node) {
    for (std::string& tensor : *node.mutable_input()) {
      if (const auto other = renamed_.find(tensor); other != renamed_.end()) tensor = other->second;
    }
    if (is_blocked(node, "ReorderOutput") && is_image(node.output(0))) {
      images_[node.output(0)] = {node.input(0), node.output(0)};
    } else if (is_blocked(node, "ReorderInput") && images_.contains(node.input(0))) {
      renamed_[node.output(0)] = images_[node.input(0)].blocked;
    } else if (is_candidate(node) &&
               std::ranges::all_of(node.output(), [&](auto& out) { return is_image(out); })) {
      sink(node);
    }
  }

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

  bool are_alike(const std::string& a, const std::string& b) const {
    return images_.at(a).family == images_.at(b).family ||
           (shape(a) == shape(b) && shape(a)[2] > 0 && shape(a)[3] > 0);
  }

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

  void sink(onnx::NodeProto& node) {
    const auto is_ours = [&](const std::string& tensor) { return images_.contains(tensor); };
    const auto is_whole = [&](const std::string& tensor) { return shape(tensor)[1] % block_ == 0; };
    const std::string first = node.input(0);
    if (is_arithmetic(node)) return sink_arithmetic(node);
    if (!is_ours(first)) return;
    if (is_activation(node)) return rewire(node, images_[first].family);
    if (is_standard(node, "ReduceMean")) {
      if (!averages_each_channel(node)) return;
      retype(node, "GlobalAveragePool");
      node.mutable_input()->DeleteSubrange(1, node.input_size() - 1);
      return rewire(node, "");
    }
    const bool is_concat = is_standard(node, "Concat");
    if ((integer_attribute(node, "axis", 0) + 4) % 4 != 1 ||
        (is_concat && !std::ranges::all_of(node.input(), is_ours)) ||
        !std::ranges::all_of(is_concat ? node.input() : node.output(), is_whole)) {
      return;
    }
    rewire(node, "");
  }

  void sink_arithmetic(onnx::NodeProto& node) {
    for (int side = 0; side < 2; ++side) {
      const std::string image = node.input(side);
      const std::string other = node.input(1 - side);
      if (!images_.contains(image)) continue;
      if (is_scalar(other) || (images_.contains(other) && are_alike(image, other))) {
        return rewire(node, images_[image].family);
      }
      const int64_t channels = shape(image)[1];
      if (!is_standard(node, "Mul") || !images_.contains(other) ||
          shape(other) != Shape{1, channels, 1, 1}) {
        continue;
      }
      // A factor for each channel is the weight of a depthwise convolution.
      retype(node, "Conv");
      set_integer(node, "group", (channels + block_ - 1) / block_ * block_);
      node.set_input(0, image);
      node.set_input(1, added_.reshaped(images_[other].blocked, {-1, 1, 1, 1}));
      return rewire(node, images_[image].family);
    }
  }

  static void retype(onnx::NodeProto& node, const char* type) {
    node.set_domain(kBlockedDomain);
    node.set_op_type(type);
    node.clear_attribute();
  }

  /// An empty `family` gives each output one of its own.
  void rewire(onnx::NodeProto& node, const std::string& family) {
    for (std::string& tensor : *node.mutable_input()) {
      if (images_.contains(tensor)) tensor = images_[tensor].blocked;
    }
    for (std::string& tensor : *node.mutable_output()) {
      const std::string plain = std::exchange(tensor, added_.name());
      images_[plain] = {tensor, family.empty() ? plain : family};
      onnx::NodeProto& reorder = add_node(graph_, "ReorderOutput", {tensor}, plain);
      reorder.set_domain(kBlockedDomain);
      set_integer(reorder, "channels", shape(plain)[1]);
    }
  }

  onnx::GraphProto& graph_;
  FixedTypes types_;
  int64_t block_;
  Additions added_;
  std::unordered_map<std::string, const onnx::TensorProto*> constants_;
  /// By the name of its plain form.
  std::unordered_map<std::string, Image> images_;
  std::unordered_map<std::string, std::string> renamed_;
};

}  // namespace

void keep_elementwise_blocked(const Library& library, OnnxModel& model) {
  FixedTypes types = ask_sizes(library, model);
  if (types.empty()) return;
  const Sinker done(*model.proto.mutable_graph(), std::move(types), block_size(library));
}

}  // namespace parapipe::ort
