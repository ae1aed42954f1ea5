#include "backends/onnxruntime/blocked_ports.h"

#include <set>

#include "backends/onnxruntime/blocked_graph.h"
#include "onnx/graph_index.h"
#include "onnx/nodes.h"

namespace parapipe::ort {
namespace {

/// What an input is called in front of its marker.
std::string name_before_marker(const std::string& port) { return "parapipe: arriving " + port; }

/// What the NCHW form of a port is called once the blocked form has its name.
std::string name_of_nchw_form(const std::string& port) { return "parapipe: NCHW " + port; }

/// Finds the new names that give each port its blocked form, and then applies them all at once.
class PortRenamer {
 public:
  explicit PortRenamer(onnx::GraphProto& graph) : graph_(graph), index_(graph) {
    for (const auto& output : graph.output()) outputs_.insert(output.name());
  }

  /// Returns false if the optimiser has left the marker in NCHW. The input then stays so too.
  bool take_input(onnx::ValueInfoProto& input, const std::string& port) {
    const std::string arriving = input.name();
    input.set_name(port);
    if (index_.readers(arriving).empty()) return false;

    const onnx::NodeProto& first = graph_.node(index_.readers(arriving).front());
    unwanted_.insert(first.output(0));
    if (!is_blocked(first, "ReorderInput")) return false;

    const std::string& blocked = graph_.node(index_.readers(first.output(0)).front()).output(0);
    unwanted_.insert(blocked);
    renames_[port] = name_of_nchw_form(port);
    renames_[blocked] = port;
    return true;
  }

  void take_output(const std::string& port) {
    renames_[port] = name_of_nchw_form(port);
    const std::string blocked = blocked_form_of(port);
    if (blocked.empty()) {
      added_.push_back({"ReorderInput", port, port});
    } else if (outputs_.contains(blocked) || !renames_.emplace(blocked, port).second) {
      added_.push_back({"Identity", blocked, port});  // another port has that tensor already
    }
  }

  void apply() {
    const auto renamed = [&](const std::string& tensor) {
      const auto found = renames_.find(tensor);
      return found == renames_.end() ? tensor : found->second;
    };
    keep_only(*graph_.mutable_node(),
              [&](const onnx::NodeProto& node) { return !unwanted_.contains(node.output(0)); });
    rename_reads(graph_, renames_);
    for (onnx::NodeProto& node : *graph_.mutable_node()) {
      for (std::string& tensor : *node.mutable_output()) tensor = renamed(tensor);
    }
    keep_only(*graph_.mutable_value_info(),
              [&](const onnx::ValueInfoProto& value) { return !renames_.contains(value.name()); });

    for (const auto& [type, source, port] : added_) {
      onnx::NodeProto& node = add_node(graph_, type, {renamed(source)}, port);
      if (type == "ReorderInput") node.set_domain(kBlockedDomain);
    }
  }

 private:
  /// A node that makes a port. Its source still has its old name.
  struct AddedNode {
    std::string type;
    std::string source;
    std::string port;
  };

  /// Empty if the graph has the tensor only as NCHW.
  std::string blocked_form_of(const std::string& tensor) const {
    const int producer = index_.producer(tensor);
    if (producer != kNone && is_blocked(graph_.node(producer), "ReorderOutput")) {
      return graph_.node(producer).input(0);
    }
    for (const int reader : index_.readers(tensor)) {
      if (is_blocked(graph_.node(reader), "ReorderInput")) return graph_.node(reader).output(0);
    }
    return "";
  }

  onnx::GraphProto& graph_;
  GraphIndex index_;
  std::set<std::string> outputs_;
  Renames renames_;

  /// The results of the markers, and of the conversions in front of them.
  std::set<std::string> unwanted_;
  std::vector<AddedNode> added_;
};

void import_blocked_domain(onnx::ModelProto& proto) {
  const auto is_that = [](const auto& opset) { return opset.domain() == kBlockedDomain; };
  if (std::ranges::any_of(proto.opset_import(), is_that)) return;
  onnx::OperatorSetIdProto& opset = *proto.add_opset_import();
  opset.set_domain(kBlockedDomain);
  opset.set_version(1);
}

}  // namespace

void mark_blocked_inputs(onnx::GraphProto& graph, const std::vector<std::string>& ports) {
  for (onnx::ValueInfoProto& input : *graph.mutable_input()) {
    const std::string port = input.name();
    if (!contains(ports, port)) continue;
    input.set_name(name_before_marker(port));
    set_integers(add_node(graph, "MaxPool", {input.name()}, port), "kernel_shape", {1, 1});
  }
}

std::vector<std::string> make_ports_blocked(onnx::ModelProto& proto,
                                            const std::vector<std::string>& ports) {
  if (ports.empty()) return {};
  onnx::GraphProto& graph = *proto.mutable_graph();
  std::map<std::string, onnx::ValueInfoProto*> inputs;
  for (onnx::ValueInfoProto& input : *graph.mutable_input()) inputs[input.name()] = &input;

  PortRenamer renamer(graph);
  std::vector<std::string> blocked_inputs;
  for (const std::string& port : ports) {
    const auto input = inputs.find(name_before_marker(port));
    if (input == inputs.end()) {
      renamer.take_output(port);
    } else if (renamer.take_input(*input->second, port)) {
      blocked_inputs.push_back(port);
    }
  }
  renamer.apply();
  import_blocked_domain(proto);
  return blocked_inputs;
}

}  // namespace parapipe::ort
