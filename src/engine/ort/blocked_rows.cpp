#include "engine/ort/blocked_rows.h"

#include "engine/ort/session.h"
#include "model/graph_index.h"
#include "model/nodes.h"
#include "model/split.h"

namespace parapipe::ort {
namespace {

constexpr const char* kBlockedDomain = "com.microsoft.nchwc";
/// Every size of block divides this.
constexpr int64_t kLargestBlock = 16;

bool is_of_rows(const Gather& gather) {
  const Shape& shape = gather.whole_shape;
  return gather.axis == 2 && shape.size() == 4 && shape[1] > 0 && shape[1] % kLargestBlock == 0 &&
         shape[3] > 0;
}

std::string unmarked(const Gather& gather) { return "parapipe: plain " + gather.tensor; }

bool is_blocked(const onnx::NodeProto& node, std::string_view type) {
  return node.domain() == kBlockedDomain && node.op_type() == type &&
         integer_attribute(node, "channels_last", 0) == 0;
}

/// ReorderInput pads the channels to a whole block.
int64_t ask_block_size(const Library& library) {
  OnnxModel model;
  model.proto.set_ir_version(onnx::IR_VERSION_2019_1_22);
  onnx::OperatorSetIdProto& opset = *model.proto.add_opset_import();
  opset.set_domain(kBlockedDomain);
  opset.set_version(1);
  onnx::GraphProto& graph = *model.proto.mutable_graph();
  declare(*graph.add_input(), "x", {DType::kFloat32, {1, 4, 1, 1}});
  add_node(graph, "ReorderInput", {"x"}, "y").set_domain(kBlockedDomain);
  graph.add_output()->set_name("y");
  const Session session(library, model, {.for_speed = false});
  return session.output_type(0).tensor_type().shape().dim(1).dim_value();
}

void make_identity(onnx::NodeProto& node, const std::string& input) {
  node.set_op_type("Identity");
  node.clear_domain();
  node.clear_attribute();
  node.set_input(0, input);
}

class Blocker {
 public:
  Blocker(const Library& library, onnx::ModelProto& proto)
      : library_(library),
        graph_(*proto.mutable_graph()),
        opset_(default_opset(proto)),
        index_(graph_) {}

  void mend(const Gather& gather) {
    const std::string plain = unmarked(gather);
    for (const int reader : index_.readers(plain)) {
      if (is_standard(graph_.node(reader), "MaxPool")) {
        make_identity(*graph_.mutable_node(reader), plain);
      } else if (is_blocked(graph_.node(reader), "ReorderInput")) {
        const std::string blocked = graph_.node(reader).output(0);
        for (const int pool : index_.readers(blocked)) replace_pool(pool, blocked, gather);
      }
    }
  }

 private:
  void replace_pool(int position, const std::string& input, const Gather& gather) {
    onnx::NodeProto& pool = *graph_.mutable_node(position);
    if (!is_blocked(pool, "MaxPool")) return;
    const auto is_reordered = [&](const Gather::Source& source) {
      const int maker = index_.producer(source.tensor);
      return maker != kNone && is_blocked(graph_.node(maker), "ReorderOutput");
    };
    if (std::ranges::all_of(gather.sources, is_reordered)) return gather_into(pool, gather);
    make_identity(pool, input);
    for (const int reader : index_.readers(pool.output(0))) {
      if (!is_blocked(graph_.node(reader), "ReorderOutput")) continue;
      make_identity(*graph_.mutable_node(reader), unmarked(gather));
    }
  }

  /// A blocked image lies in memory as [blocks, rows, columns * block].
  void gather_into(onnx::NodeProto& pool, const Gather& gather) {
    if (block_ == 0) block_ = ask_block_size(library_);
    const Shape& shape = gather.whole_shape;
    Gather blocked{fresh(""), 1, gather.sources};
    int64_t rows = 0;
    for (Gather::Source& source : blocked.sources) {
      const std::string& image = graph_.node(index_.producer(source.tensor)).input(0);
      source.tensor = fresh("");
      add_node(graph_, "Reshape", {image, constant({-1, source.size, shape[3] * block_})},
               source.tensor);
      rows += source.span.length();
    }
    add_gather_nodes(graph_, opset_, blocked, [this](auto& name) { return fresh(name); });
    make_identity(pool, blocked.tensor);
    pool.set_op_type("Reshape");
    pool.add_input(constant({-1, shape[1], rows, shape[3]}));
  }

  std::string fresh(const std::string&) { return fmt::format("parapipe: rows {}", names_++); }

  std::string constant(const Shape& values) {
    return (*graph_.add_initializer() = integers(fresh(""), values)).name();
  }

  const Library& library_;
  onnx::GraphProto& graph_;
  int64_t opset_;
  GraphIndex index_;
  int64_t block_ = 0;
  int names_ = 0;
};

}  // namespace

void mark_row_gathers(onnx::ModelProto& proto, const Model& model) {
  onnx::GraphProto& graph = *proto.mutable_graph();
  const GraphIndex index(graph);
  for (const Gather& gather : model.gathers) {
    if (!is_of_rows(gather)) continue;
    graph.mutable_node(index.producer(gather.tensor))->set_output(0, unmarked(gather));
    set_integers(add_node(graph, "MaxPool", {unmarked(gather)}, gather.tensor), "kernel_shape",
                 {1, 1});
  }
}

void gather_blocked_rows(const Library& library, onnx::ModelProto& proto, const Model& model) {
  Blocker blocker(library, proto);
  for (const Gather& gather : model.gathers) {
    if (is_of_rows(gather)) blocker.mend(gather);
  }
}

}  // namespace parapipe::ort
