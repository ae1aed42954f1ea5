#include "onnx/split.h"

#include <set>
#include <unordered_set>
#include <utility>

#include "onnx/axis_rules.h"
#include "onnx/nodes.h"
#include "onnx/normalise.h"

namespace parapipe {
namespace {

class Splitter {
 public:
  Splitter(const Model& model, const FixedTypes& types)
      : model_(model), sized_(model, types), onnx_(sized_.onnx), operators_(model.operators) {
    for (const onnx::NodeProto& node : sized_.graph().node()) {
      taken_.insert(node.output().begin(), node.output().end());
    }
    for (std::string& name : initializer_names(sized_.graph())) taken_.insert(std::move(name));
    for (const Port& port : model.inputs) taken_.insert(port.name);
  }

  Model split(const std::vector<Split>& splits) {
    std::vector<int> owner(sized_.graph().node_size(), kNone);
    for (int op = 0; op < isize(operators_); ++op) {
      for (const int node : std::exchange(operators_[op].nodes, {})) owner[node] = op;
    }
    std::set<int> replaced;
    for (const Split& split : splits) {
      replaced.insert(split.op);
      name_parts(split);
    }
    graph().clear_node();
    for (int node = 0; node < isize(owner); ++node) {
      if (!replaced.contains(owner[node])) add(sized_.graph().node(node), owner[node]);
    }
    for (const Split& split : splits) {
      for (int part = 0; part < isize(split.parts); ++part) add_part(split, part);
    }
    for (const auto& [tensor, parts] : parts_) add_whole(tensor, parts);
    return result();
  }

 private:
  struct Parts {
    const Split* split;
    std::vector<std::string> tensors;
  };

  onnx::GraphProto& graph() { return *onnx_.proto.mutable_graph(); }

  std::string fresh(std::string name) {
    while (!taken_.insert(name).second) name += '\'';
    return name;
  }

  /// Sorting moves the nodes, so each carries its operator's number.
  void add(onnx::NodeProto node, int op) {
    node.set_doc_string(op == kNone ? "" : std::to_string(op));
    *graph().add_node() = std::move(node);
  }

  void name_parts(const Split& split) {
    for (const int node : model_.operators[split.op].nodes) {
      for (const std::string& tensor : sized_.graph().node(node).output()) {
        Parts& parts = parts_[tensor] = {&split, {}};
        for (int part = 0; part < isize(split.parts); ++part) {
          parts.tensors.push_back(fresh(fmt::format("{} part {}", tensor, part)));
        }
      }
    }
  }

  void add_part(const Split& split, int part) {
    const Span span = split.parts[part].span;
    const AddIntegers add_integers = [&](const std::vector<int64_t>& values) {
      return (*graph().add_initializer() = integers(fresh(split.parts[part].name), values)).name();
    };
    for (const int position : model_.operators[split.op].nodes) {
      onnx::NodeProto node = sized_.graph().node(position);
      const AxisRule rule = rule_for(sized_, node, split.axis).value();
      for (int i = 0; i < node.input_size(); ++i) {
        const auto inner = parts_.find(node.input(i));
        if (inner != parts_.end() && inner->second.split == &split) {
          node.set_input(i, inner->second.tensors[part]);
        } else if (const auto& reach = rule.inputs[i]) {
          node.set_input(i, narrowed(node.input(i), *reach, reach->of(span, rule.step), part));
        }
      }
      for (std::string& tensor : *node.mutable_output()) tensor = parts_.at(tensor).tensors[part];
      if (rule.mend) rule.mend(node, span, add_integers);
      node.set_name(node.output(0));
      add(std::move(node), isize(operators_));
    }
    operators_.push_back({split.parts[part].name, model_.operators[split.op].type});
  }

  std::vector<Gather::Source> sources_of(const Parts& parts, Span needed, int own) const {
    std::vector<Gather::Source> sources;
    for (const auto& [part, span] : shares_of(*parts.split, needed, own)) {
      const Span held = parts.split->parts[part].span;
      sources.push_back(
          {parts.tensors[part], held.length(), {span.from - held.from, span.to - held.from}});
    }
    return sources;
  }

  /// The name of a tensor that holds just `needed`. It follows formats/parts.cpp, so that no piece
  /// reads what its task does not wait for.
  std::string narrowed(const std::string& tensor, const Reach& reach, Span needed, int own) {
    if (needed.length() == reach.size) return tensor;
    const auto parts = parts_.find(tensor);
    const bool is_aligned = parts != parts_.end() && parts->second.split->axis == reach.axis;
    std::vector<Gather::Source> sources = {{tensor, reach.size, needed}};
    if (is_aligned) sources = sources_of(parts->second, needed, own);
    if (sources.size() == 1 && sources[0].size == needed.length()) return sources[0].tensor;

    std::string& name = narrowed_[{reach.axis, sources}];
    if (name.empty()) {
      name = fresh(fmt::format("{} [{}, {})", tensor, needed.from, needed.to));
      add_gather({name, reach.axis, std::move(sources)}, tensor);
    }
    return name;
  }

  /// Under the tensor's own name. Most have no reader, and are dropped.
  void add_whole(const std::string& tensor, const Parts& parts) {
    const Span all{0, parts.split->parts.back().span.to};
    add_gather({tensor, parts.split->axis, sources_of(parts, all, kNone)}, tensor);
  }

  void add_gather(Gather gather, const std::string& whole) {
    add_gather_nodes(graph(), sized_.opset, gather, [&](auto& name) { return fresh(name); });
    const TensorType* type = sized_.type(whole);
    if (type == nullptr || type->type != DType::kFloat32 || sized_.is_constant(whole)) return;
    gather.whole_shape = type->shape;
    gathers_.push_back(std::move(gather));
  }

  Model result() {
    normalise(onnx_);
    const GraphIndex index(graph());
    const std::vector<bool> constant = find_constant_nodes(onnx_.proto, index);
    std::vector<int> owner;
    for (const onnx::NodeProto& node : graph().node()) {
      owner.push_back(node.doc_string().empty() ? kNone : std::stoi(node.doc_string()));
      if (owner.back() != kNone) operators_[owner.back()].nodes.push_back(isize(owner) - 1);
    }
    Model split = model_;
    split.edges.clear();
    split.fixed_types = nullptr;
    std::vector<Edge> edges;
    for (int op = 0; op < isize(operators_); ++op) {
      std::set<std::string> seen;
      for (std::vector<int> nodes = operators_[op].nodes; !nodes.empty();) {
        const int node = nodes.back();
        nodes.pop_back();
        for (const std::string& tensor : index.reads[node]) {
          const int maker = index.producer(tensor);
          if (maker == kNone || constant[maker] || owner[maker] == op) continue;
          if (!seen.insert(tensor).second) continue;
          if (owner[maker] == kNone || is_dequantize(graph().node(maker))) {
            nodes.push_back(maker);
          } else {
            split.edges.push_back({owner[maker], op, tensor});
            edges.push_back({owner[maker], op});
          }
        }
      }
    }
    std::erase_if(gathers_, [&](auto& gather) { return index.producer(gather.tensor) == kNone; });
    split.dag = Dag(isize(operators_), std::move(edges));
    split.operators = std::move(operators_);
    split.gathers = std::move(gathers_);
    split.onnx = std::make_shared<const OnnxModel>(std::move(onnx_));
    return split;
  }

  const Model& model_;
  SizedGraph sized_;
  OnnxModel onnx_;
  std::vector<Operator> operators_;
  std::unordered_set<std::string> taken_;
  std::map<std::string, Parts> parts_;
  std::map<std::pair<int, std::vector<Gather::Source>>, std::string> narrowed_;
  std::vector<Gather> gathers_;
};

}  // namespace

Model split_model(const Model& model, const FixedTypes& types, const std::vector<Split>& splits) {
  return Splitter(model, types).split(splits);
}

void add_gather_nodes(onnx::GraphProto& graph, int64_t opset, const Gather& gather,
                      const std::function<std::string(const std::string&)>& fresh) {
  constexpr int64_t kFirstOpsetWithSliceInputs = 10;
  std::vector<std::string> slices;
  for (const Gather::Source& source : gather.sources) {
    slices.push_back(source.tensor);
    const bool is_only = gather.sources.size() == 1;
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
  if (slices.size() > 1)
    set_integer(add_node(graph, "Concat", slices, gather.tensor), "axis", gather.axis);
}

}  // namespace parapipe
