// Each task in turn walks back from its border tensors and claims the nodes that it meets. It stops
// at a node claimed by a task that it waits for anyway, and reads that result. Any other node it
// computes itself, even if another task does too. So whatever an engine has fused, shared or
// reordered, no piece depends on more than its task does, and the pieces cannot form a cycle.
// A second walk, from the model's outputs, drops the nodes whose results nobody reads.
#include "compiler/cut.h"

#include <set>
#include <unordered_set>

#include "onnx/graph_index.h"

namespace parapipe {
namespace {

class Cutter {
 public:
  Cutter(const OnnxModel& source, Dag tasks)
      : source_(source),
        graph_(source.proto.graph()),
        index_(graph_),
        tasks_(std::move(tasks)),
        copied_(find_constant_nodes(source.proto, index_)),
        claims_(graph_.node_size()),
        exports_(tasks_.size()) {
    for (int node = 0; node < graph_.node_size(); ++node) {
      if (is_dequantize(graph_.node(node))) copied_[node] = true;
    }
    for (const auto* list : {&graph_.value_info(), &graph_.output(), &graph_.input()}) {
      for (const auto& value : *list) {
        if (value.has_type()) declared_[value.name()] = &value;
      }
    }
    for (const auto& tensor : graph_.initializer()) initializers_[tensor.name()] = &tensor;
    for (const auto& tensor : graph_.sparse_initializer())
      sparse_[tensor.values().name()] = &tensor;
  }

  /// Each piece that needs such a node will compute it itself.
  void copy_all_but(const std::vector<Operator>& operators) {
    std::vector<bool> owned(copied_.size(), false);
    for (const Operator& op : operators) {
      for (const int node : op.nodes) owned[node] = true;
    }
    for (size_t node = 0; node < owned.size(); ++node)
      copied_[node] = copied_[node] || !owned[node];
  }

  /// Call for each task in order.
  void claim(int task, const std::vector<std::string>& borders) {
    walk(task, borders, [&](int node) { claims_[node].push_back(task); }, [](const Source&) {});
  }

  /// Says which piece gives a tensor that `task` is responsible for.
  Source want(int task, const std::string& tensor) {
    const Source source{maker(task, tensor), tensor};
    if (source.task != kNone) exports_[source.task].insert(tensor);
    return source;
  }

  /// Call for each task in reverse order, after all claims.
  OnnxModel extract(int task, PiecePorts& ports) {
    ports.outputs.assign(exports_[task].begin(), exports_[task].end());
    std::vector<int> nodes;
    OnnxModel piece;
    onnx::GraphProto& graph = *piece.proto.mutable_graph();
    walk(
        task, ports.outputs, [&](int node) { nodes.push_back(node); },
        [&](const Source& source) {
          if (source.task == task) return copy_initializer(source.tensor, piece);
          ports.inputs.push_back(want(task, source.tensor));
          *graph.add_input() = declaration(source.tensor);
        });
    std::ranges::sort(nodes);
    for (const int node : nodes) {
      *graph.add_node() = graph_.node(node);
      for (const std::string& tensor : graph_.node(node).output()) {
        if (declared_.contains(tensor) && !exports_[task].contains(tensor)) {
          *graph.add_value_info() = declaration(tensor);
        }
      }
    }
    for (const std::string& tensor : ports.outputs) *graph.add_output() = declaration(tensor);
    graph.set_name(fmt::format("task {}", task));
    piece.proto.set_ir_version(source_.proto.ir_version());
    *piece.proto.mutable_opset_import() = source_.proto.opset_import();
    *piece.proto.mutable_functions() = source_.proto.functions();
    return piece;
  }

 private:
  /// The task from which `task` gets a tensor: itself, one that it waits for, or kNone for the
  /// frame.
  int maker(int task, const std::string& tensor) const {
    const int node = index_.producer(tensor);
    if (node == kNone)
      return initializers_.contains(tensor) || sparse_.contains(tensor) ? task : kNone;
    if (copied_[node] || contains(claims_[node], task)) return task;
    for (const int claimant : claims_[node]) {
      if (leads_to(tasks_, claimant, task)) return claimant;
    }
    return task;
  }

  /// Visits once each node that `task` computes for `tensors`, and each tensor that it starts from.
  template <typename OnNode, typename OnLeaf>
  void walk(int task, std::vector<std::string> tensors, OnNode on_node, OnLeaf on_leaf) {
    std::unordered_set<std::string> seen_tensors;
    std::unordered_set<int> seen_nodes;
    while (!tensors.empty()) {
      const std::string tensor = std::move(tensors.back());
      tensors.pop_back();
      if (!seen_tensors.insert(tensor).second) continue;
      const int node = index_.producer(tensor);
      if (const int from = maker(task, tensor); from != task || node == kNone) {
        on_leaf(Source{from, tensor});
      } else if (seen_nodes.insert(node).second) {
        on_node(node);
        tensors.insert(tensors.end(), index_.reads[node].begin(), index_.reads[node].end());
      }
    }
  }

  onnx::ValueInfoProto declaration(const std::string& tensor) const {
    if (const auto found = declared_.find(tensor); found != declared_.end()) return *found->second;
    onnx::ValueInfoProto untyped;
    untyped.set_name(tensor);
    return untyped;
  }

  void copy_initializer(const std::string& name, OnnxModel& piece) const {
    onnx::GraphProto& graph = *piece.proto.mutable_graph();
    if (sparse_.contains(name)) {
      *graph.add_sparse_initializer() = *sparse_.at(name);
      return;
    }
    *graph.add_initializer() = *initializers_.at(name);
    if (const auto held = source_.weights.find(name); held != source_.weights.end()) {
      piece.weights.insert(*held);
    }
  }

  const OnnxModel& source_;
  const onnx::GraphProto& graph_;
  GraphIndex index_;
  Dag tasks_;
  /// Constants and dequantisers, which every piece that needs them holds itself.
  std::vector<bool> copied_;
  std::vector<std::vector<int>> claims_;        // by node
  std::vector<std::set<std::string>> exports_;  // by task
  std::unordered_map<std::string, const onnx::ValueInfoProto*> declared_;
  std::unordered_map<std::string, const onnx::TensorProto*> initializers_;
  std::unordered_map<std::string, const onnx::SparseTensorProto*> sparse_;
};

/// For each output of the model, the task that is responsible for it.
std::vector<int> output_tasks(const Model& model, const std::vector<Task>& tasks) {
  std::unordered_map<std::string, int> position;
  for (int i = 0; i < isize(model.outputs); ++i) position[model.outputs[i]] = i;
  std::vector<int> found(model.outputs.size(), isize(tasks) - 1);
  for (int task = 0; task < isize(tasks); ++task) {
    for (const int op : tasks[task].operators) {
      for (const int node : model.operators[op].nodes) {
        for (const std::string& tensor : model.onnx->proto.graph().node(node).output()) {
          if (const auto at = position.find(tensor); at != position.end()) found[at->second] = task;
        }
      }
    }
  }
  return found;
}

}  // namespace

std::vector<std::vector<std::string>> border_tensors(const Model& model,
                                                     const std::vector<Task>& tasks) {
  const std::vector<int> task_of = task_of_each_operator(tasks, isize(model.operators));
  std::vector<std::vector<std::string>> borders(tasks.size());
  std::unordered_set<std::string> seen;
  const auto add = [&](int task, const std::string& tensor) {
    if (seen.insert(tensor).second) borders[task].push_back(tensor);
  };
  for (const TensorEdge& edge : model.edges) {
    if (task_of[edge.from] != task_of[edge.to]) add(task_of[edge.from], edge.tensor);
  }
  const std::vector<int> responsible = output_tasks(model, tasks);
  for (int i = 0; i < isize(model.outputs); ++i) add(responsible[i], model.outputs[i]);
  return borders;
}

Cut cut(const OnnxModel& graph, const Model& model, const std::vector<Task>& tasks,
        bool shares_nodes) {
  Cutter cutter(graph, task_graph(tasks, model.dag));
  if (!shares_nodes) cutter.copy_all_but(model.operators);
  const auto borders = border_tensors(model, tasks);
  for (int task = 0; task < isize(tasks); ++task) cutter.claim(task, borders[task]);

  Cut result{std::vector<OnnxModel>(tasks.size()), {std::vector<PiecePorts>(tasks.size()), {}}};
  const std::vector<int> responsible = output_tasks(model, tasks);
  for (int i = 0; i < isize(model.outputs); ++i) {
    result.wiring.outputs.push_back(cutter.want(responsible[i], model.outputs[i]));
  }
  for (int task = isize(tasks) - 1; task >= 0; --task) {
    result.pieces[task] = cutter.extract(task, result.wiring.pieces[task]);
  }
  return result;
}

void declare_ports(OnnxModel& piece, const TypeProtos& types) {
  onnx::GraphProto& graph = *piece.proto.mutable_graph();
  for (auto* ports : {graph.mutable_input(), graph.mutable_output()}) {
    for (onnx::ValueInfoProto& port : *ports) {
      if (types.contains(port.name())) *port.mutable_type() = types.at(port.name());
    }
  }
}

}  // namespace parapipe
