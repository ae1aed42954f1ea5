#include "compiler/buffers.h"

#include <bitset>
#include <set>
#include <utility>

#include "onnx/graph_index.h"
#include "onnx/nodes.h"

namespace parapipe {
namespace {

constexpr int kMostPlannedTasks = 2048;
constexpr int kMostPlannedFrames = 4;

using TaskSet = std::bitset<kMostPlannedTasks>;

/// A tensor whose size is known, and that may get a planned buffer.
struct SizedTensor {
  TensorType type;

  /// The joined tensor inside which it lies, if any, and how many bytes into it.
  std::optional<Source> within;
  size_t offset = 0;

  size_t bytes() const { return byte_size(type.type, type.shape); }
};

using SizedTensors = std::map<Source, SizedTensor>;

/// Leaves out the model's outputs, which the caller may keep, and whatever a backend keeps in its
/// working form, whose size only that backend knows.
SizedTensors find_sized_tensors(const LoweredTasks& lowered, const Forms& forms) {
  const std::set<Source> outputs(lowered.outputs.begin(), lowered.outputs.end());
  SizedTensors tensors;
  for (const LoweredPiece& piece : lowered.pieces) {
    for (int i = 0; i < isize(piece.inputs); ++i) {
      const Source& source = piece.inputs[i];
      const bool is_portable = forms.of_outputs.at(source) == std::vector{Form{}};
      if (source.task == kNone || outputs.contains(source)) continue;
      if (!is_portable && !lowered.layouts.contains(source)) continue;

      const auto type = tensor_type_of(piece.graph.proto.graph().input(i).type());
      const bool is_fixed = type && !type->shape.empty() && std::ranges::min(type->shape) > 0;
      if (is_fixed && info(type->type).bits >= 8) tensors[source] = {*type};
    }
  }
  return tensors;
}

/// The type of the Concat of these tensors, if it only lays them end to end in memory. That is so
/// when every axis before the joined one has size 1. A tensor can lie inside only one other.
std::optional<TensorType> joined_type(const SizedTensors& tensors,
                                      const std::vector<Source>& members, int64_t axis) {
  std::optional<TensorType> joined;
  for (const Source& member : members) {
    const auto found = tensors.find(member);
    if (found == tensors.end() || found->second.within || std::ranges::count(members, member) > 1) {
      return std::nullopt;
    }

    const Shape& shape = found->second.type.shape;
    const int64_t at = axis < 0 ? axis + isize(shape) : axis;
    if (at < 0 || at >= isize(shape) || std::count(shape.begin(), shape.begin() + at, 1) != at) {
      return std::nullopt;
    }

    if (joined) {
      joined->shape.at(at) += shape[at];
    } else {
      joined = found->second.type;
    }
  }
  return joined;
}

/// Makes the result of a node an input of its piece, in place of the node.
void replace_by_input(LoweredPiece& piece, int node, const Source& result, const TensorType& type) {
  onnx::GraphProto& graph = *piece.graph.proto.mutable_graph();
  graph.mutable_node()->DeleteSubrange(node, 1);
  if (const int output = index_of(piece.outputs(), result); output != kNone) {
    graph.mutable_output()->DeleteSubrange(output, 1);
  }
  declare(*graph.add_input(), result.tensor, type);
  piece.inputs.push_back(result);
}

void drop_unread_inputs(LoweredPiece& piece) {
  onnx::GraphProto& graph = *piece.graph.proto.mutable_graph();
  const GraphIndex index(graph);
  for (int input = graph.input_size() - 1; input >= 0; --input) {
    if (!index.readers(graph.input(input).name()).empty()) continue;
    graph.mutable_input()->DeleteSubrange(input, 1);
    piece.inputs.erase(piece.inputs.begin() + input);
  }
}

Layout layout_of(const LoweredTasks& lowered, const Source& source) {
  const auto found = lowered.layouts.find(source);
  return found == lowered.layouts.end() ? Layout::kRowMajor : found->second;
}

/// Takes out each Concat that only lays the results of earlier pieces end to end, and places those
/// results inside the joined tensor instead.
void join_in_place(LoweredPiece& piece, LoweredTasks& lowered, SizedTensors& tensors) {
  const onnx::GraphProto& graph = piece.graph.proto.graph();
  for (int position = 0; position < graph.node_size(); ++position) {
    const onnx::NodeProto& node = graph.node(position);
    if (!is_standard(node, "Concat")) continue;

    std::vector<Source> members;
    for (const std::string& tensor : node.input()) {
      const auto input = std::ranges::find(piece.inputs, tensor, &Source::tensor);
      members.push_back(input == piece.inputs.end() ? Source{kNone, tensor} : *input);
    }
    const Source whole{piece.task, node.output(0)};
    const auto type = joined_type(tensors, members, integer_attribute(node, "axis", 1));
    if (!type || contains(lowered.outputs, whole)) continue;

    // Whoever reads the result from this piece expects it in the layout that was chosen for it.
    const Layout layout = layout_of(lowered, members.front());
    const auto is_alike = [&](const Source& other) { return layout_of(lowered, other) == layout; };
    if (!std::ranges::all_of(members, is_alike)) continue;
    if (contains(piece.outputs(), whole) && !is_alike(whole)) continue;

    size_t offset = 0;
    for (const Source& member : members) {
      SizedTensor& tensor = tensors.at(member);
      tensor.within = whole;
      tensor.offset = offset;
      offset += tensor.bytes();
    }
    tensors[whole] = {*type};
    if (layout != Layout::kRowMajor) lowered.layouts[whole] = layout;
    replace_by_input(piece, position--, whole, *type);
  }
  drop_unread_inputs(piece);
}

/// The outermost tensor that holds this one, and the offset within it.
std::pair<Source, size_t> outermost(const SizedTensors& tensors, Source source) {
  size_t offset = 0;
  while (const std::optional<Source>& within = tensors.at(source).within) {
    offset += tensors.at(source).offset;
    source = *within;
  }
  return {source, offset};
}

/// By task, the tasks that have ended before it starts, in every frame. It waits for those that
/// feed it, and for those of its stage that use one of its units and are listed earlier.
std::vector<TaskSet> tasks_before(const Lane& lane, const Dag& tasks,
                                  const std::vector<Processor>& processors) {
  std::vector<TaskSet> before(lane.tasks.size());
  std::map<std::pair<int, std::string>, int> latest;  // by stage and unit
  for (int task = 0; task < isize(before); ++task) {
    const auto follow = [&](int earlier) { (before[task] |= before[earlier]).set(earlier); };
    for (const Arc& arc : tasks.predecessors(task)) follow(arc.node);

    for (const std::string& unit : processors[lane.tasks[task].processor].units) {
      const auto [entry, is_first] = latest.emplace(std::pair(lane.tasks[task].stage, unit), task);
      if (!is_first) follow(std::exchange(entry->second, task));
    }
  }
  return before;
}

/// The memory of one tensor, together with all the tensors that lie inside it.
struct Buffer {
  size_t bytes = 0;
  std::set<int> writers;
  TaskSet users;
  int block = kNone;

  int first_writer() const { return *writers.begin(); }
};

std::map<Source, Buffer> find_buffers(const SizedTensors& tensors, const LoweredTasks& lowered) {
  std::map<Source, Buffer> buffers;
  for (const auto& [source, tensor] : tensors) {
    Buffer& buffer = buffers[outermost(tensors, source).first];
    buffer.bytes = std::max(buffer.bytes, tensor.bytes());
    buffer.writers.insert(source.task);
    buffer.users.set(source.task);
  }
  for (const LoweredPiece& piece : lowered.pieces) {
    for (const Source& input : piece.inputs) {
      if (tensors.contains(input)) buffers[outermost(tensors, input).first].users.set(piece.task);
    }
  }
  return buffers;
}

/// Gives each buffer a block, and returns the blocks' sizes. A buffer takes over a block whose last
/// users have all ended before any of its own writers starts. It takes only one that the same unit
/// wrote, and the most recent of those, because that is the likeliest to be in the unit's cache.
std::vector<size_t> assign_blocks(std::map<Source, Buffer>& buffers, const Lane& lane,
                                  const std::vector<TaskSet>& before,
                                  const std::vector<Processor>& processors) {
  std::vector<Buffer*> in_order;
  in_order.reserve(buffers.size());
  for (auto& [source, buffer] : buffers) in_order.push_back(&buffer);
  std::ranges::stable_sort(in_order, {}, &Buffer::first_writer);

  const auto writing_unit = [&](const Buffer* buffer) -> const std::string& {
    return processors[lane.tasks[buffer->first_writer()].processor].units.front();
  };

  std::vector<size_t> block_bytes;
  std::vector<const Buffer*> last_in_block;  // the most recent first
  for (Buffer* buffer : in_order) {
    const auto can_follow = [&](const Buffer* last) {
      const auto starts_later = [&](int writer) { return (last->users & ~before[writer]).none(); };
      return writing_unit(last) == writing_unit(buffer) &&
             std::ranges::all_of(buffer->writers, starts_later);
    };

    const auto last = std::ranges::find_if(last_in_block, can_follow);
    if (last == last_in_block.end()) {
      buffer->block = isize(block_bytes);
      block_bytes.push_back(0);
    } else {
      buffer->block = (*last)->block;
      last_in_block.erase(last);
    }
    last_in_block.insert(last_in_block.begin(), buffer);
    block_bytes[buffer->block] = std::max(block_bytes[buffer->block], buffer->bytes);
  }
  return block_bytes;
}

}  // namespace

bool is_worth_planning_buffers(const Lane& lane) {
  return lane.tasks.size() > 1 && isize(lane.tasks) <= kMostPlannedTasks &&
         lane.frames_in_flight <= kMostPlannedFrames;
}

BufferPlan plan_buffers(LoweredTasks& lowered, const Forms& forms, const Lane& lane,
                        const Dag& tasks, const std::vector<Processor>& processors) {
  SizedTensors tensors = find_sized_tensors(lowered, forms);
  for (LoweredPiece& piece : lowered.pieces) join_in_place(piece, lowered, tensors);

  std::map<Source, Buffer> buffers = find_buffers(tensors, lowered);
  BufferPlan plan{assign_blocks(buffers, lane, tasks_before(lane, tasks, processors), processors)};
  for (const auto& [source, tensor] : tensors) {
    const auto [holder, offset] = outermost(tensors, source);
    plan.placements.push_back({source, tensor.type, buffers.at(holder).block, offset});
  }
  return plan;
}

}  // namespace parapipe
