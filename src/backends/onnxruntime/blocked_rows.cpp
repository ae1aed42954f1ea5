#include "backends/onnxruntime/blocked_rows.h"

#include "backends/onnxruntime/blocked_graph.h"
#include "onnx/graph_index.h"
#include "onnx/nodes.h"
#include "onnx/split.h"

namespace parapipe::ort {
namespace {

/// Every size of block divides this.
constexpr int64_t kLargestBlock = 16;

bool is_of_rows(const Gather& gather) {
  const Shape& shape = gather.whole_shape;
  return gather.axis == 2 && shape.size() == 4 && shape[1] > 0 && shape[1] % kLargestBlock == 0 &&
         shape[3] > 0;
}

std::string unmarked(const Gather& gather) { return "parapipe: plain " + gather.tensor; }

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
        index_(graph_),
        added_(graph_, "parapipe: rows ") {}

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
    if (block_ == 0) block_ = block_size(library_);
    const Shape& shape = gather.whole_shape;
    Gather blocked{added_.name(), 1, gather.sources};
    int64_t rows = 0;
    for (Gather::Source& source : blocked.sources) {
      const std::string& image = graph_.node(index_.producer(source.tensor)).input(0);
      source.tensor = added_.reshaped(image, {-1, source.size, shape[3] * block_});
      rows += source.span.length();
    }
    add_gather_nodes(graph_, opset_, blocked, [this](auto&) { return added_.name(); });
    make_identity(pool, blocked.tensor);
    pool.set_op_type("Reshape");
    pool.add_input(added_.constant({-1, shape[1], rows, shape[3]}));
  }

  const Library& library_;
  onnx::GraphProto& graph_;
  int64_t opset_;
  GraphIndex index_;
  int64_t block_ = 0;
  Additions added_;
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
