#include "compiler/buffers.h"

#include <bitset>
#include <set>
#include <utility>

#include "onnx/graph_index.h"
#include "onnx/nodes.h"

namespace parapipe {
namespace {

using TaskSet = std::bitset<kMostPlannedTasks>;

/// By task, those that end before it starts in every frame: by their results, or by their turns.
std::vector<TaskSet> tasks_before(const Lane& lane, const Dag& inputs,
                                  const std::vector<std::vector<std::string>>& units) {
  std::vector<TaskSet> before(lane.tasks.size());
  std::map<std::pair<int, std::string>, int> last_on;  // by stage and unit
  for (int task = 0; task < isize(before); ++task) {
    const auto follow = [&](int earlier) { (before[task] |= before[earlier]).set(earlier); };
    for (const Arc& arc : inputs.predecessors(task)) follow(arc.node);
    for (const std::string& unit : units[task]) {
      const auto [last, is_first] = last_on.emplace(std::pair(lane.tasks[task].stage, unit), task);
      if (!is_first) follow(std::exchange(last->second, task));
    }
  }
  return before;
}

/// Memory that holds one tensor, or a joined one with its stretches.
struct Life {
  size_t bytes = 0;
  std::set<int> writers;
  TaskSet users;
  int block = kNone;
};

}  // namespace

void BufferPlanner::add(const Source& source, const onnx::TypeProto& type) {
  const std::optional<TensorType> fixed = tensor_type_of(type);
  // The model's outputs go to the caller, who may keep them.
  if (!fixed || fixed->shape.empty() || std::ranges::min(fixed->shape) < 1 ||
      info(fixed->type).bits < 8 || contains(wiring_.outputs, source)) {
    return;
  }
  entries_[source] = {*fixed};
}

std::optional<TensorType> BufferPlanner::joined_type(const std::vector<Source>& members,
                                                     int64_t axis) const {
  std::optional<TensorType> joined;
  for (const Source& member : members) {
    const auto found = entries_.find(member);
    if (found == entries_.end() || found->second.within ||
        std::ranges::count(members, member) > 1) {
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

void BufferPlanner::remove_joins(int task, OnnxModel& piece,
                                 std::map<Source, onnx::TypeProto>& types) {
  onnx::GraphProto& graph = *piece.proto.mutable_graph();
  PiecePorts& ports = wiring_.pieces[task];
  for (int position = 0; position < graph.node_size(); ++position) {
    const onnx::NodeProto& node = graph.node(position);
    if (!is_standard(node, "Concat")) continue;
    std::vector<Source> members;
    for (const std::string& tensor : node.input()) {
      const auto input = std::ranges::find(ports.inputs, tensor, &Source::tensor);
      members.push_back(input == ports.inputs.end() ? Source{kNone, tensor} : *input);
    }
    const Source whole{task, node.output(0)};
    const std::optional<TensorType> type = joined_type(members, integer_attribute(node, "axis", 1));
    if (!type || contains(wiring_.outputs, whole)) continue;

    size_t offset = 0;
    for (const Source& member : members) {
      Entry& entry = entries_.at(member);
      entry.within = whole;
      entry.offset = std::exchange(offset, offset + byte_size(entry.type.type, entry.type.shape));
    }
    entries_[whole] = {*type};
    graph.mutable_node()->DeleteSubrange(position--, 1);
    if (const int output = index_of(ports.outputs, whole.tensor); output != kNone) {
      ports.outputs.erase(ports.outputs.begin() + output);
      graph.mutable_output()->DeleteSubrange(output, 1);
    }
    ports.inputs.push_back(whole);
    declare(*graph.add_input(), whole.tensor, *type);
    types[whole] = graph.input().rbegin()->type();
  }
  const GraphIndex index(graph);
  for (int input = graph.input_size() - 1; input >= 0; --input) {
    if (!index.readers(graph.input(input).name()).empty()) continue;
    graph.mutable_input()->DeleteSubrange(input, 1);
    ports.inputs.erase(ports.inputs.begin() + input);
  }
}

BufferPlan BufferPlanner::finish(const Lane& lane, const Dag& inputs,
                                 const std::vector<std::vector<std::string>>& units) const {
  const auto root_of = [&](Source source) {
    size_t offset = 0;
    for (; entries_.at(source).within; source = *entries_.at(source).within) {
      offset += entries_.at(source).offset;
    }
    return std::pair(source, offset);
  };
  std::map<Source, Life> lives;
  for (const auto& [source, entry] : entries_) {
    Life& life = lives[root_of(source).first];
    life.bytes = std::max(life.bytes, byte_size(entry.type.type, entry.type.shape));
    life.writers.insert(source.task);
    life.users.set(source.task);
  }
  for (int task = 0; task < isize(wiring_.pieces); ++task) {
    for (const Source& input : wiring_.pieces[task].inputs) {
      if (entries_.contains(input)) lives[root_of(input).first].users.set(task);
    }
  }

  std::vector<Life*> by_birth;
  by_birth.reserve(lives.size());
  for (auto& [root, life] : lives) by_birth.push_back(&life);
  std::ranges::stable_sort(by_birth, {}, [](const Life* life) { return *life->writers.begin(); });
  const std::vector<TaskSet> before = tasks_before(lane, inputs, units);
  BufferPlan plan;
  std::vector<const Life*> tenants;  // the last of each block, the most recent first
  for (Life* life : by_birth) {
    // Only a block that the same unit wrote, which is then likely to be in its cache.
    const auto is_free = [&](const Life* last) {
      return units[*last->writers.begin()].front() == units[*life->writers.begin()].front() &&
             std::ranges::all_of(
                 life->writers, [&](int writer) { return (last->users & ~before[writer]).none(); });
    };
    const auto last = std::ranges::find_if(tenants, is_free);
    life->block = last == tenants.end() ? isize(plan.block_bytes) : (*last)->block;
    if (last == tenants.end()) {
      plan.block_bytes.push_back(0);
    } else {
      tenants.erase(last);
    }
    tenants.insert(tenants.begin(), life);
    plan.block_bytes[life->block] = std::max(plan.block_bytes[life->block], life->bytes);
  }
  for (const auto& [source, entry] : entries_) {
    const auto [root, offset] = root_of(source);
    plan.placements.push_back({source, entry.type, lives.at(root).block, offset});
  }
  return plan;
}

}  // namespace parapipe
