#include "backends/onnxruntime/switch_model.h"

#include <bit>
#include <climits>
#include <map>

#include "backends/onnxruntime/old_opsets.h"
#include "base/base.h"
#include "base/dtype.h"
#include "onnx/graph_index.h"
#include "onnx/nodes.h"

namespace parapipe::ort {
namespace {

/// An older If requires both its branches to give the same shapes.
constexpr int64_t kFirstOpsetWithUnequalBranches = 11;

/// An empty shape means that not even the rank is stated.
void declare_port(onnx::ValueInfoProto& port, const std::string& name, const TensorType& type) {
  declare(port, name, type);
  if (type.shape.empty()) forget_shape(*port.mutable_type());
}

std::string choice_input(int level) { return fmt::format("parapipe: choice {}", level); }

/// The inputs, or the outputs, that the pieces share.
class Slots {
 public:
  explicit Slots(std::string prefix) : prefix_(std::move(prefix)) {}

  /// A different slot for each of one piece's ports. New slots are added only where the existing
  /// ones of that type run out.
  std::vector<std::string> assign(const std::vector<TensorType>& ports) {
    std::map<Key, size_t> used;
    std::vector<std::string> assigned;
    for (const TensorType& type : ports) {
      const Key key(type.type, type.shape);
      std::vector<std::string>& names = names_by_type_[key];
      if (used[key] == names.size()) {
        names.push_back(prefix_ + std::to_string(all.size()));
        all.emplace_back(names.back(), type);
      }
      assigned.push_back(names[used[key]++]);
    }
    return assigned;
  }

  std::vector<std::pair<std::string, TensorType>> all;

 private:
  using Key = std::pair<DType, Shape>;

  std::string prefix_;
  std::map<Key, std::vector<std::string>> names_by_type_;
};

class SwitchBuilder {
 public:
  explicit SwitchBuilder(const std::vector<const OnnxModel*>& pieces)
      : pieces_(pieces), levels_(std::bit_width(pieces.size() - 1)) {}

  SwitchModel build() {
    for (const OnnxModel* piece : pieces_) assign_slots(piece->proto.graph());

    const onnx::ModelProto& first = pieces_.front()->proto;
    onnx::ModelProto& proto = result_.model.proto;
    proto.set_ir_version(first.ir_version());
    *proto.mutable_opset_import() = first.opset_import();
    for (onnx::OperatorSetIdProto& opset : *proto.mutable_opset_import()) {
      if (!opset.domain().empty() && opset.domain() != "ai.onnx") continue;
      opset.set_version(std::max(opset.version(), kFirstOpsetWithUnequalBranches));
    }
    *proto.mutable_functions() = first.functions();

    onnx::GraphProto& graph = *proto.mutable_graph();
    graph = subtree(0, levels_);
    for (int slot = 0; slot < graph.output_size(); ++slot) {
      graph.mutable_output(slot)->set_name(outputs_.all[slot].first);
      graph.mutable_node(0)->set_output(slot, outputs_.all[slot].first);
    }
    for (const auto& [name, type] : inputs_.all) declare_port(*graph.add_input(), name, type);
    for (int level = 0; level < levels_; ++level) {
      declare(*graph.add_input(), choice_input(level), {DType::kBool, {1}});
    }

    add_fixed_inputs();
    return std::move(result_);
  }

 private:
  /// Input slots keep their sizes, since ONNX Runtime reuses a buffer only where it can infer that
  /// the sizes agree. An output's size differs from branch to branch, so it is left open.
  ///
  /// An If still allocates each output at the size that it infers for the chosen branch. So where
  /// that inference cannot be trusted, the piece reads slots that state no sizes.
  void assign_slots(const onnx::GraphProto& piece) {
    const bool has_sure_sizes = std::ranges::all_of(piece.node(), has_sure_size);
    std::vector<TensorType> inputs;
    std::vector<TensorType> outputs;
    for (const auto& port : piece.input()) {
      inputs.push_back(tensor_type_of(port.type()).value());
      if (!has_sure_sizes) inputs.back().shape.clear();
    }
    for (const auto& port : piece.output()) outputs.push_back({tensor_type_of(port.type())->type});
    result_.ports.push_back({inputs_.assign(inputs), outputs_.assign(outputs)});
  }

  /// The graph that chooses among 2^`levels` pieces, from the one numbered `first`. Bit n of a
  /// piece's number is the choice at level n.
  onnx::GraphProto subtree(int first, int levels) {
    if (levels == 0) return leaf(first);

    const int middle = first + (1 << (levels - 1));
    if (middle >= isize(pieces_)) return subtree(first, levels - 1);

    onnx::GraphProto graph;
    graph.set_name(fresh_name());
    onnx::NodeProto& choice = *graph.add_node();
    choice.set_op_type("If");
    choice.add_input(choice_input(levels - 1));
    *set_attribute(choice, "else_branch", onnx::AttributeProto::GRAPH).mutable_g() =
        subtree(first, levels - 1);
    *set_attribute(choice, "then_branch", onnx::AttributeProto::GRAPH).mutable_g() =
        subtree(middle, levels - 1);

    for (const auto& [slot, type] : outputs_.all) {
      choice.add_output(fresh_name());
      declare_port(*graph.add_output(), *choice.output().rbegin(), type);
    }
    return graph;
  }

  /// One piece as a branch, which reads the input slots and gives a value for every output slot.
  onnx::GraphProto leaf(int number) {
    const OnnxModel& piece = *pieces_[number];
    const onnx::GraphProto& original = piece.proto.graph();
    const SessionPorts& ports = result_.ports[number];

    onnx::GraphProto graph;
    graph.set_name(original.name());
    *graph.mutable_node() = original.node();

    // The weights must stay in the branch. A kernel takes only its own graph's initializers for
    // constants: one deep in the tree would not pack an outer weight, and a quantised convolution
    // would leave out an outer bias without any error.
    *graph.mutable_initializer() = original.initializer();
    result_.model.weights.insert(piece.weights.begin(), piece.weights.end());
    for (onnx::TensorProto& weight : *graph.mutable_initializer()) {
      if (!piece.weights.contains(weight.name())) continue;
      weight.mutable_external_data(0)->set_value(kBranchWeightLocation);
    }

    const GraphIndex index(graph);
    for (const auto& [slot, type] : outputs_.all) {
      const int output = index_of(ports.outputs, slot);
      std::string tensor =
          output == kNone ? add_empty(graph, type) : original.output(output).name();
      if (output != kNone && index.producer(tensor) == kNone) {
        // A branch may not return a value of the graph around it, such as an input, as it is.
        tensor = add_node(graph, "Identity", {tensor}, fresh_name()).output(0);
      }
      declare_port(*graph.add_output(), tensor, type);
    }

    Renames renames;
    for (int i = 0; i < original.input_size(); ++i) {
      renames[original.input(i).name()] = ports.inputs[i];
    }
    rename_reads(graph, renames);
    return graph;
  }

  /// A constant with no elements, for an output slot that the piece does not use.
  std::string add_empty(onnx::GraphProto& graph, const TensorType& type) {
    onnx::TensorProto& empty = *graph.add_initializer();
    empty.set_name(fresh_name());
    empty.set_data_type(static_cast<int>(type.type));
    empty.add_dims(0);
    return empty.name();
  }

  /// A run must feed every input: the choices that lead to its piece, and the slots that it does
  /// not use. Nothing reads those, so they all point at one block whose pages are never touched.
  void add_fixed_inputs() {
    std::vector<std::pair<std::string, TensorType>> slots = inputs_.all;
    size_t largest = 1;
    for (auto& [name, type] : slots) {
      std::ranges::replace(type.shape, -1, 0);
      largest = std::max(largest, byte_size(type.type, type.shape));
    }
    const auto untouched =
        std::make_shared<Tensor>(DType::kUint8, Shape{static_cast<int64_t>(largest)});
    const std::shared_ptr<void> memory(untouched, untouched->data());

    for (int number = 0; number < isize(pieces_); ++number) {
      SessionPorts& ports = result_.ports[number];
      for (const auto& [name, type] : slots) {
        if (!contains(ports.inputs, name))
          ports.fixed_inputs[name] = {type.type, type.shape, memory};
      }
      for (int level = 0; level < levels_; ++level) {
        const Tensor choice(DType::kBool, {1});
        *choice.data<bool>() = (number >> level & 1) != 0;
        ports.fixed_inputs[choice_input(level)] = choice;
      }
    }
  }

  std::string fresh_name() { return fmt::format("parapipe: switch {}", names_given_++); }

  const std::vector<const OnnxModel*>& pieces_;
  int levels_;
  Slots inputs_{"parapipe: input "};
  Slots outputs_{"parapipe: output "};
  int names_given_ = 0;
  SwitchModel result_;
};

}  // namespace

bool fits_a_switch(const OnnxModel& piece) {
  const auto passes_through_an_if = [](const onnx::ValueInfoProto& port) {
    const std::optional<TensorType> type = tensor_type_of(port.type());
    return type && info(type->type).bits >= CHAR_BIT;
  };
  const onnx::GraphProto& graph = piece.proto.graph();
  return means_the_same_from_opset_11(piece.proto) && graph.sparse_initializer_size() == 0 &&
         std::ranges::all_of(graph.input(), passes_through_an_if) &&
         std::ranges::all_of(graph.output(), passes_through_an_if);
}

SwitchModel make_switch_model(const std::vector<const OnnxModel*>& pieces) {
  return SwitchBuilder(pieces).build();
}

}  // namespace parapipe::ort
