#include "compiler/shared_blocks.h"

#include <set>

#include "onnx/nodes.h"

namespace parapipe {
namespace {

bool may_be_blocked(const onnx::TypeProto& declared, int block) {
  const std::optional<TensorType> type = tensor_type_of(declared);
  return type && fills_whole_blocks(*type, block);
}

}  // namespace

bool fills_whole_blocks(const TensorType& type, int block) {
  return block > 0 && type.type == DType::kFloat32 && type.shape.size() == 4 &&
         std::ranges::min(type.shape) > 0 && type.shape[1] % block == 0;
}

std::vector<std::string> ports_to_share(const LoweringJob& job) {
  const Model& model = job.model;
  const std::vector<int> task_of = task_of_each_operator(job.tasks, isize(model.operators));
  const int block = job.channel_blocks[index_of(job.is_own, true)];

  std::set<std::string> crossing;
  std::set<std::string> unshared(model.outputs.begin(), model.outputs.end());
  for (const TensorEdge& edge : model.edges) {
    const int from = task_of[edge.from];
    const int to = task_of[edge.to];
    if (job.is_own[from] != job.is_own[to]) crossing.insert(edge.tensor);
    if (job.channel_blocks[from] != block || job.channel_blocks[to] != block) {
      unshared.insert(edge.tensor);
    }
  }

  std::vector<std::string> ports;
  for (const std::string& tensor : crossing) {
    if (unshared.contains(tensor) || !job.types().contains(tensor)) continue;
    if (may_be_blocked(job.types().at(tensor), block)) ports.push_back(tensor);
  }
  return ports;
}

void share_blocks_among_portable_pieces(LoweredTasks& lane, const std::vector<int>& blocks) {
  const auto block_of = [&](const LoweredPiece& piece) {
    return piece.is_optimised || piece.is_host_join ? 0 : blocks[piece.task];
  };

  std::map<Source, int> shared;  // with the size of its block
  for (const LoweredPiece& piece : lane.pieces) {
    for (const onnx::ValueInfoProto& output : piece.graph.proto.graph().output()) {
      if (!may_be_blocked(output.type(), block_of(piece))) continue;
      shared[{piece.task, output.name()}] = block_of(piece);
    }
  }

  for (const Source& output : lane.outputs) shared.erase(output);
  for (const LoweredPiece& piece : lane.pieces) {
    for (const Source& input : piece.inputs) {
      const auto found = shared.find(input);
      if (found != shared.end() && found->second != block_of(piece)) shared.erase(found);
    }
  }
  for (const auto& [source, block] : shared) lane.layouts[source] = Layout::kChannelBlocks;
}

}  // namespace parapipe
