#include "backends/onnxruntime/blocked_rows.h"

#include "backends/onnxruntime/blocked_graph.h"
#include "onnx/graph_index.h"
#include "onnx/nodes.h"
#include "onnx/split.h"

namespace parapipe::ort {
namespace {

/// The block size on every CPU divides this number.
constexpr int64_t kLargestBlock = 16;

/// Returns whether this gathers rows of an image with a fixed width and whole blocks of channels.
bool is_blockable_row_gather(const Gather& gather) {
  const Shape& shape = gather.whole_shape;
  return gather.axis == 2 && shape.size() == 4 && shape[1] > 0 && shape[1] % kLargestBlock == 0 &&
         shape[3] > 0;
}

/// Returns the name that the gathered tensor has before its marker. The marker's output takes over
/// the original name.
std::string marker_input_name(const Gather& gather) { return "parapipe: plain " + gather.tensor; }

void make_identity(onnx::NodeProto& node, const std::string& input) {
  node.set_op_type("Identity");
  node.clear_domain();
  node.clear_attribute();
  node.set_input(0, input);
}

class RowGatherRewriter {
 public:
  RowGatherRewriter(const Library& library, onnx::ModelProto& proto)
      : library_(library),
        graph_(*proto.mutable_graph()),
        opset_(default_opset(proto)),
        index_(graph_),
        added_(graph_, "parapipe: rows ") {}

  /// Removes the marker of one gather. If the optimiser left it as an ordinary MaxPool, it just
  /// becomes an Identity. Otherwise it is now a blocked MaxPool behind a ReorderInput.
  void replace_marker(const Gather& gather) {
    const std::string gathered = marker_input_name(gather);
    for (const int reader : index_.readers(gathered)) {
      if (is_standard(graph_.node(reader), "MaxPool")) {
        make_identity(*graph_.mutable_node(reader), gathered);
      } else if (is_blocked(graph_.node(reader), "ReorderInput")) {
        const std::string blocked = graph_.node(reader).output(0);
        for (const int pool : index_.readers(blocked)) {
          replace_blocked_marker(pool, blocked, gather);
        }
      }
    }
  }

 private:
  /// Replaces the node at `position`, if it is a blocked marker. `input` is the tensor that it
  /// reads.
  void replace_blocked_marker(int position, const std::string& input, const Gather& gather) {
    onnx::NodeProto& pool = *graph_.mutable_node(position);
    if (!is_blocked(pool, "MaxPool")) return;
    const auto has_blocked_form = [&](const Gather::Source& source) {
      const int producer = index_.producer(source.tensor);
      return producer != kNone && is_blocked(graph_.node(producer), "ReorderOutput");
    };
    if (std::ranges::all_of(gather.sources, has_blocked_form)) {
      gather_in_blocked_layout(pool, gather);
      return;
    }

    // Some source exists only as NCHW, so the ordinary gather stays. Readers that want NCHW take
    // its result directly, instead of converting it twice.
    make_identity(pool, input);
    for (const int reader : index_.readers(pool.output(0))) {
      if (!is_blocked(graph_.node(reader), "ReorderOutput")) continue;
      make_identity(*graph_.mutable_node(reader), marker_input_name(gather));
    }
  }

  /// Makes the marker `pool` produce the gathered rows from the blocked forms of the sources.
  ///
  /// A blocked image is declared as NCHW, but lies in memory as [blocks, rows, columns * block].
  /// Each source is reshaped to that, which copies nothing, so that an ordinary Slice and Concat
  /// along axis 1 move whole rows. The marker becomes the Reshape back to the declared shape.
  void gather_in_blocked_layout(onnx::NodeProto& pool, const Gather& gather) {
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
    if (!is_blockable_row_gather(gather)) continue;
    graph.mutable_node(index.producer(gather.tensor))->set_output(0, marker_input_name(gather));
    set_integers(add_node(graph, "MaxPool", {marker_input_name(gather)}, gather.tensor),
                 "kernel_shape", {1, 1});
  }
}

void gather_blocked_rows(const Library& library, onnx::ModelProto& proto, const Model& model) {
  RowGatherRewriter rewriter(library, proto);
  for (const Gather& gather : model.gathers) {
    if (is_blockable_row_gather(gather)) rewriter.replace_marker(gather);
  }
}

}  // namespace parapipe::ort
