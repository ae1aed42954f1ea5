// The difficulty in cutting is that the graph may be an engine's optimised version of the model, in
// which nodes have been fused, shared and reordered. Nothing says which operator a node came from.
// Only the border tensors, which pass between tasks, still have their names.
//
// So the graph is cut in two passes. First, each task in order walks back from its border tensors
// and claims the nodes that it meets. It stops at a node that was claimed by a task that it waits
// for anyway, and reads that node's result instead. Any other node it computes itself, even if
// another task does too. That may repeat a little work, but no piece can depend on more than its
// task does, and so the pieces cannot form a cycle.
//
// The second pass goes through the tasks in reverse, starting from the model's outputs. It builds
// each piece from just the nodes whose results a later piece or the caller really reads.
#include "compiler/cut.h"

#include <set>
#include <unordered_set>

#include "onnx/graph_index.h"

namespace parapipe {
namespace {

class GraphCutter {
 public:
  GraphCutter(const OnnxModel& source, Dag tasks)
      : source_(source),
        graph_(source.proto.graph()),
        index_(graph_),
        tasks_(std::move(tasks)),
        is_copied_(find_constant_nodes(source.proto, index_)),
        claimants_(graph_.node_size()),
        exports_(tasks_.size()) {
    for (int node = 0; node < graph_.node_size(); ++node) {
      if (is_dequantize(graph_.node(node))) is_copied_[node] = true;
    }
    for (const auto* list : {&graph_.value_info(), &graph_.output(), &graph_.input()}) {
      for (const auto& value : *list) {
        if (value.has_type()) declarations_[value.name()] = &value;
      }
    }
    for (const auto& tensor : graph_.initializer()) initializers_[tensor.name()] = &tensor;
    for (const auto& tensor : graph_.sparse_initializer()) {
      sparse_initializers_[tensor.values().name()] = &tensor;
    }
  }

  /// Marks every node that belongs to none of these operators as copied: each piece that needs its
  /// result will compute it for itself.
  void copy_nodes_outside(const std::vector<Operator>& operators) {
    std::vector<bool> owned(is_copied_.size(), false);
    for (const Operator& op : operators) {
      for (const int node : op.nodes) owned[node] = true;
    }
    for (size_t node = 0; node < owned.size(); ++node) {
      is_copied_[node] = is_copied_[node] || !owned[node];
    }
  }

  /// The first pass: claims the nodes that `task` computes for its border tensors. It must be
  /// called for each task in order.
  void claim(int task, const std::vector<std::string>& borders) {
    walk_back(
        task, borders, [&](int node) { claimants_[node].push_back(task); }, [](const Source&) {});
  }

  /// Returns where `task` gets `tensor` from, and makes it an output of the piece that supplies it.
  Source request_tensor(int task, const std::string& tensor) {
    const Source source{supplying_task(task, tensor), tensor};
    if (source.task != kNone) exports_[source.task].insert(tensor);
    return source;
  }

  /// The second pass: builds the piece for `task`, and fills in its `ports`. It must be called
  /// after all claims, for each task in reverse order. By then the later pieces have requested all
  /// that they need from this one.
  OnnxModel extract(int task, PiecePorts& ports) {
    ports.outputs.assign(exports_[task].begin(), exports_[task].end());
    std::vector<int> nodes;
    OnnxModel piece;
    onnx::GraphProto& graph = *piece.proto.mutable_graph();

    const auto add_to_piece = [&](int node) { nodes.push_back(node); };
    const auto add_source = [&](const Source& source) {
      if (source.task == task) {
        copy_initializer(source.tensor, piece);
      } else {
        ports.inputs.push_back(request_tensor(task, source.tensor));
        *graph.add_input() = declaration(source.tensor);
      }
    };
    walk_back(task, ports.outputs, add_to_piece, add_source);

    // The source graph is sorted, so keeping its order keeps the piece sorted.
    std::ranges::sort(nodes);
    for (const int node : nodes) {
      *graph.add_node() = graph_.node(node);
      for (const std::string& tensor : graph_.node(node).output()) {
        if (declarations_.contains(tensor) && !exports_[task].contains(tensor)) {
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
  /// Returns the task from which `task` gets a tensor. That is `task` itself if it computes the
  /// tensor or holds it as an initializer, or else a task that it waits for. It is kNone for an
  /// input of the model.
  int supplying_task(int task, const std::string& tensor) const {
    const int node = index_.producer(tensor);
    if (node == kNone) {
      const bool is_initializer =
          initializers_.contains(tensor) || sparse_initializers_.contains(tensor);
      return is_initializer ? task : kNone;
    }

    if (is_copied_[node] || contains(claimants_[node], task)) return task;
    for (const int claimant : claimants_[node]) {
      if (leads_to(tasks_, claimant, task)) return claimant;
    }
    return task;
  }

  /// Walks back from `tensors`. It calls `on_node` once for each node that `task` computes itself,
  /// and `on_leaf` once for each tensor at which the walk stops: an initializer, an input of the
  /// model, or another task's result.
  template <typename OnNode, typename OnLeaf>
  void walk_back(int task, std::vector<std::string> tensors, OnNode on_node, OnLeaf on_leaf) {
    std::unordered_set<std::string> seen_tensors;
    std::unordered_set<int> seen_nodes;
    while (!tensors.empty()) {
      const std::string tensor = std::move(tensors.back());
      tensors.pop_back();
      if (!seen_tensors.insert(tensor).second) continue;
      const int node = index_.producer(tensor);
      if (const int from = supplying_task(task, tensor); from != task || node == kNone) {
        on_leaf(Source{from, tensor});
      } else if (seen_nodes.insert(node).second) {
        on_node(node);
        tensors.insert(tensors.end(), index_.reads[node].begin(), index_.reads[node].end());
      }
    }
  }

  /// Returns the tensor's name, with its type if the graph states one.
  onnx::ValueInfoProto declaration(const std::string& tensor) const {
    if (const auto found = declarations_.find(tensor); found != declarations_.end()) {
      return *found->second;
    }
    onnx::ValueInfoProto untyped;
    untyped.set_name(tensor);
    return untyped;
  }

  void copy_initializer(const std::string& name, OnnxModel& piece) const {
    onnx::GraphProto& graph = *piece.proto.mutable_graph();
    if (sparse_initializers_.contains(name)) {
      *graph.add_sparse_initializer() = *sparse_initializers_.at(name);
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
  /// For each node, whether every piece that needs it gets its own copy instead of reading another
  /// piece's result. That is always so for constants and for DequantizeLinear.
  std::vector<bool> is_copied_;
  /// For each node, the tasks that have claimed it.
  std::vector<std::vector<int>> claimants_;
  /// For each task, the tensors that its piece must output.
  std::vector<std::set<std::string>> exports_;
  std::unordered_map<std::string, const onnx::ValueInfoProto*> declarations_;
  std::unordered_map<std::string, const onnx::TensorProto*> initializers_;
  std::unordered_map<std::string, const onnx::SparseTensorProto*> sparse_initializers_;
};

/// Returns the task that must deliver each output of the model. An output that no operator
/// produces, such as a constant, is left to the last task.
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
  GraphCutter cutter(graph, task_graph(tasks, model.dag));
  if (!shares_nodes) cutter.copy_nodes_outside(model.operators);
  const auto borders = border_tensors(model, tasks);
  for (int task = 0; task < isize(tasks); ++task) cutter.claim(task, borders[task]);

  Cut result{std::vector<OnnxModel>(tasks.size()), {std::vector<PiecePorts>(tasks.size()), {}}};
  const std::vector<int> responsible = output_tasks(model, tasks);
  for (int i = 0; i < isize(model.outputs); ++i) {
    result.wiring.outputs.push_back(cutter.request_tensor(responsible[i], model.outputs[i]));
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
