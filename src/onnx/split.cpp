#include "onnx/split.h"

#include <set>
#include <unordered_set>
#include <utility>

#include "onnx/axis_rules.h"
#include "onnx/nodes.h"
#include "onnx/normalise.h"

namespace parapipe {
namespace {

/// Rewrites a graph so that split operators are computed in parts.
///
/// Each part gets copies of its operator's nodes, with their inputs narrowed to what the part
/// reads. An input that was itself split along the same axis is taken straight from its parts, so a
/// chain of split operators never assembles the tensors in between. Rather than work out which
/// readers still need a whole tensor, the splitter joins every split tensor under its original
/// name, and lets normalise() drop the joins that nothing reads.
class ModelSplitter {
 public:
  ModelSplitter(const Model& model, const FixedTypes& types)
      : model_(model), sized_(model, types), onnx_(sized_.onnx), operators_(model.operators) {
    for (const onnx::NodeProto& node : sized_.graph().node()) {
      used_names_.insert(node.output().begin(), node.output().end());
    }
    for (std::string& name : initializer_names(sized_.graph())) used_names_.insert(std::move(name));
    for (const Port& port : model.inputs) used_names_.insert(port.name);
  }

  Model split(const std::vector<Split>& splits) {
    std::vector<int> owner(sized_.graph().node_size(), kNone);
    for (int op = 0; op < isize(operators_); ++op) {
      for (const int node : std::exchange(operators_[op].nodes, {})) owner[node] = op;
    }

    std::set<int> replaced;
    for (const Split& split : splits) {
      replaced.insert(split.op);
      name_part_tensors(split);
    }

    graph().clear_node();
    for (int node = 0; node < isize(owner); ++node) {
      if (!replaced.contains(owner[node])) add_tagged_node(sized_.graph().node(node), owner[node]);
    }
    for (const Split& split : splits) {
      for (int part = 0; part < isize(split.parts); ++part) add_part(split, part);
    }
    for (const auto& [tensor, parts] : parts_of_tensor_) add_whole_tensor(tensor, parts);
    return result();
  }

 private:
  /// A tensor that a split operator produces, and the names of the tensors that hold its parts.
  struct TensorParts {
    const Split* split;
    std::vector<std::string> tensors;
  };

  onnx::GraphProto& graph() { return *onnx_.proto.mutable_graph(); }

  std::string unused_name(std::string name) {
    while (!used_names_.insert(name).second) name += '\'';
    return name;
  }

  /// Appends a node that belongs to operator `op`, or to none. normalise() will reorder and drop
  /// nodes, so each node carries its operator's number in its doc string until result() reads it.
  void add_tagged_node(onnx::NodeProto node, int op) {
    node.set_doc_string(op == kNone ? "" : std::to_string(op));
    *graph().add_node() = std::move(node);
  }

  /// Notes that `tensor` is like `whole`, but has only `length` positions along the axis.
  void record_type(const std::string& tensor, const std::string& whole, int axis, int64_t length) {
    const TensorType* type = sized_.type(whole);
    if (type != nullptr) (types_of_parts_[tensor] = *type).shape.at(axis) = length;
  }

  void name_part_tensors(const Split& split) {
    for (const int node : model_.operators[split.op].nodes) {
      for (const std::string& tensor : sized_.graph().node(node).output()) {
        TensorParts& parts = parts_of_tensor_[tensor] = {&split, {}};
        for (int part = 0; part < isize(split.parts); ++part) {
          parts.tensors.push_back(unused_name(fmt::format("{} part {}", tensor, part)));
          record_type(parts.tensors.back(), tensor, split.axis, split.parts[part].span.length());
        }
      }
    }
  }

  /// Appends the nodes of one part, and makes the part a new operator.
  void add_part(const Split& split, int part) {
    const Span span = split.parts[part].span;
    const AddIntegers add_integers = [&](const std::vector<int64_t>& values) {
      return (*graph().add_initializer() = integers(unused_name(split.parts[part].name), values))
          .name();
    };
    for (const int position : model_.operators[split.op].nodes) {
      onnx::NodeProto node = sized_.graph().node(position);
      const AxisRule rule = rule_for(sized_, node, split.axis).value();

      for (int i = 0; i < node.input_size(); ++i) {
        const auto inner = parts_of_tensor_.find(node.input(i));
        const bool is_from_same_operator =
            inner != parts_of_tensor_.end() && inner->second.split == &split;
        if (is_from_same_operator) {
          node.set_input(i, inner->second.tensors[part]);
        } else if (const auto& reach = rule.inputs[i]) {
          node.set_input(i,
                         narrowed_input(node.input(i), *reach, reach->of(span, rule.step), part));
        }
      }

      for (std::string& tensor : *node.mutable_output()) {
        tensor = parts_of_tensor_.at(tensor).tensors[part];
      }
      if (rule.adjust) rule.adjust(node, span, add_integers);
      node.set_name(node.output(0));
      add_tagged_node(std::move(node), isize(operators_));
    }
    operators_.push_back({split.parts[part].name, model_.operators[split.op].type});
  }

  /// Returns the spans of the parts from which `needed` is assembled. `needed` counts positions in
  /// the whole tensor, whereas each returned span counts from the start of its part.
  std::vector<Gather::Source> sources_of(const TensorParts& parts, Span needed,
                                         int own_part) const {
    std::vector<Gather::Source> sources;
    for (const auto& [part, span] : shares_of(*parts.split, needed, own_part)) {
      const Span held = parts.split->parts[part].span;
      sources.push_back(
          {parts.tensors[part], held.length(), {span.from - held.from, span.to - held.from}});
    }
    return sources;
  }

  /// Returns the name of a tensor that holds just the span `needed` of `tensor`, and adds the nodes
  /// that assemble it if there are none yet.
  ///
  /// The parts that it reads must be the same ones that formats/parts.cpp makes the reader depend
  /// on. Otherwise a piece could read a tensor that its task does not wait for. Both therefore use
  /// shares_of().
  std::string narrowed_input(const std::string& tensor, const Reach& reach, Span needed,
                             int own_part) {
    if (needed.length() == reach.size) return tensor;

    // The integers are narrowed, so that the engine still sees a quantised group in each part.
    if (const onnx::NodeProto* dequantize = sized_.dequantizer_of(tensor)) {
      onnx::NodeProto own = *dequantize;
      own.set_input(0, narrowed_input(dequantize->input(0), reach, needed, own_part));
      own.set_output(0, unused_name(fmt::format("{} [{}, {})", tensor, needed.from, needed.to)));
      own.set_name(own.output(0));
      add_tagged_node(own, kNone);
      return own.output(0);
    }

    const auto parts = parts_of_tensor_.find(tensor);
    const bool is_split_along_same_axis =
        parts != parts_of_tensor_.end() && parts->second.split->axis == reach.axis;
    std::vector<Gather::Source> sources = {{tensor, reach.size, needed}};
    if (is_split_along_same_axis) sources = sources_of(parts->second, needed, own_part);
    if (sources.size() == 1 && sources[0].size == needed.length()) return sources[0].tensor;

    std::string& name = gathered_names_[{reach.axis, sources}];
    if (name.empty()) {
      name = unused_name(fmt::format("{} [{}, {})", tensor, needed.from, needed.to));
      add_gather({name, reach.axis, std::move(sources)}, tensor);
    }
    return name;
  }

  /// Joins all parts of a tensor under its original name.
  void add_whole_tensor(const std::string& tensor, const TensorParts& parts) {
    const Span all{0, parts.split->parts.back().span.to};
    add_gather({tensor, parts.split->axis, sources_of(parts, all, kNone)}, tensor);
  }

  /// Appends the nodes for a gather from the tensor `whole`. Gathers of variable float32 tensors
  /// are also recorded in the model, so that a backend can do them in its own layout.
  void add_gather(Gather gather, const std::string& whole) {
    add_gather_nodes(graph(), sized_.opset, gather, [&](auto& name) { return unused_name(name); });

    // If there are several sources, the last node is the Concat of their slices.
    int64_t length = 0;
    for (int i = 0; i < isize(gather.sources); ++i) {
      length += gather.sources[i].span.length();
      if (gather.sources.size() == 1) break;
      record_type(graph().node().rbegin()->input(i), whole, gather.axis,
                  gather.sources[i].span.length());
    }
    record_type(gather.tensor, whole, gather.axis, length);

    const TensorType* type = sized_.type(whole);
    if (type == nullptr || type->type != DType::kFloat32 || sized_.is_constant(whole)) return;
    gather.whole_shape = type->shape;
    gathers_.push_back(std::move(gather));
  }

  /// Sorts and prunes the new graph, and works out its operators' nodes and edges again.
  Model result() {
    normalise(onnx_);
    const GraphIndex index(graph());

    std::vector<int> operator_of_node;
    for (int node = 0; node < graph().node_size(); ++node) {
      const std::string& tag = graph().node(node).doc_string();
      const int op = tag.empty() ? kNone : std::stoi(tag);
      operator_of_node.push_back(op);
      if (op != kNone) operators_[op].nodes.push_back(node);
    }
    std::erase_if(gathers_, [&](auto& gather) { return index.producer(gather.tensor) == kNone; });

    Model split = model_;
    split.fixed_types = nullptr;
    split.edges = find_tensor_edges(index, operator_of_node);

    std::vector<Edge> edges;
    edges.reserve(split.edges.size());
    for (const TensorEdge& edge : split.edges) edges.push_back({edge.from, edge.to});
    split.dag = Dag(isize(operators_), std::move(edges));
    split.operators = std::move(operators_);
    split.gathers = std::move(gathers_);
    split.types_of_parts = std::move(types_of_parts_);
    split.onnx = std::make_shared<const OnnxModel>(std::move(onnx_));
    return split;
  }

  /// Returns the tensors that pass between operators. The nodes of a gather and DequantizeLinear
  /// nodes are computed by whoever reads them, so the search looks through them to the operators
  /// behind.
  std::vector<TensorEdge> find_tensor_edges(const GraphIndex& index,
                                            const std::vector<int>& operator_of_node) {
    const std::vector<bool> constant = find_constant_nodes(onnx_.proto, index);
    std::vector<TensorEdge> edges;
    for (int op = 0; op < isize(operators_); ++op) {
      std::set<std::string> seen;
      std::vector<int> unvisited = operators_[op].nodes;
      while (!unvisited.empty()) {
        const int node = unvisited.back();
        unvisited.pop_back();
        for (const std::string& tensor : index.reads[node]) {
          const int producer = index.producer(tensor);
          if (producer == kNone || constant[producer] || operator_of_node[producer] == op) continue;
          if (!seen.insert(tensor).second) continue;

          if (operator_of_node[producer] == kNone || is_dequantize(graph().node(producer))) {
            unvisited.push_back(producer);
          } else {
            edges.push_back({operator_of_node[producer], op, tensor});
          }
        }
      }
    }
    return edges;
  }

  const Model& model_;
  SizedGraph sized_;
  OnnxModel onnx_;
  std::vector<Operator> operators_;
  std::unordered_set<std::string> used_names_;
  std::map<std::string, TensorParts> parts_of_tensor_;
  /// The tensors gathered so far, by axis and sources, so that readers of the same span share one.
  std::map<std::pair<int, std::vector<Gather::Source>>, std::string> gathered_names_;
  std::vector<Gather> gathers_;
  FixedTypes types_of_parts_;
};

}  // namespace

Model split_model(const Model& model, const FixedTypes& types, const std::vector<Split>& splits) {
  return ModelSplitter(model, types).split(splits);
}

void add_gather_nodes(onnx::GraphProto& graph, int64_t opset, const Gather& gather,
                      const std::function<std::string(const std::string&)>& fresh) {
  constexpr int64_t kFirstOpsetWithSliceInputs = 10;
  std::vector<std::string> slices;
  for (const Gather::Source& source : gather.sources) {
    slices.push_back(source.tensor);
    const bool is_only = gather.sources.size() == 1;
    // A source that is used whole goes into the Concat directly. A lone source has no Concat, so
    // its Slice produces the result.
    if (source.span.length() == source.size && !is_only) continue;

    slices.back() = is_only ? gather.tensor : fresh(gather.tensor + " slice");
    onnx::NodeProto& slice = add_node(graph, "Slice", {source.tensor}, slices.back());
    for (const auto& [name, value] : std::initializer_list<std::pair<const char*, int64_t>>{
             {"starts", source.span.from}, {"ends", source.span.to}, {"axes", gather.axis}}) {
      if (opset < kFirstOpsetWithSliceInputs) {
        set_integers(slice, name, {value});
      } else {
        slice.add_input(fresh(slices.back() + " " + name));
        *graph.add_initializer() = integers(*slice.input().rbegin(), {value});
      }
    }
  }
  if (slices.size() > 1) {
    set_integer(add_node(graph, "Concat", slices, gather.tensor), "axis", gather.axis);
  }
}

}  // namespace parapipe
