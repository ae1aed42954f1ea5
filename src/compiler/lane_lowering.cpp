// The part of the compiler that lowers a whole lane, engine by engine, through the cache.
#include "base/shared_library.h"
#include "base/warning.h"
#include "compiler/lane_model.h"
#include "compiler/shared_blocks.h"
#include "platform/cpu_identity.h"

namespace parapipe {
namespace {

/// Puts the lowerings of a lane's engines together. Each of them took what it reads from the others
/// for an input of the frame, so those inputs are now pointed at the tasks that make them.
LoweredTasks link_engines(std::vector<LoweredTasks> engines, const Model& model) {
  LoweredTasks lane;
  std::map<std::string, int> producers;
  for (LoweredTasks& engine : engines) {
    for (const Source& output : engine.outputs) {
      if (output.task != kNone) producers[output.tensor] = output.task;
    }
    std::ranges::move(engine.pieces, std::back_inserter(lane.pieces));
  }
  std::ranges::stable_sort(lane.pieces, {}, &LoweredPiece::task);

  const auto resolve = [&](Source& source) {
    const auto producer = producers.find(source.tensor);
    if (source.task == kNone && producer != producers.end()) source.task = producer->second;
  };
  for (const std::string& output : model.outputs) resolve(lane.outputs.emplace_back(kNone, output));
  for (LoweredPiece& piece : lane.pieces) std::ranges::for_each(piece.inputs, resolve);
  for (const LoweredTasks& engine : engines) {
    for (std::pair<Source, Layout> entry : engine.layouts) {
      resolve(entry.first);
      lane.layouts.insert(entry);
    }
  }
  return lane;
}

}  // namespace

LoweredTasks Compiler::lower_lane(const Lane& lane, const std::vector<Processor>& processors) {
  std::map<EngineChoice, std::vector<bool>> tasks_by_engine;
  std::vector<EngineChoice> engine_of_task;
  for (int task = 0; task < isize(lane.tasks); ++task) {
    engine_of_task.push_back(processors[lane.tasks[task].processor].engine);
    std::vector<bool>& is_own = tasks_by_engine[engine_of_task.back()];
    is_own.resize(lane.tasks.size());
    is_own[task] = true;
  }

  LaneModel source(*this, lane, engine_of_task);
  std::vector<LoweredTasks> engines;
  for (const auto& [engine, is_own] : tasks_by_engine) {
    const Digest key = lowering_key(source, is_own, engine);
    auto& [latest_key, latest] = latest_[engine];
    if (key != latest_key) {
      latest_key = {};
      latest = {};  // its weights need not be held while the next is made
      std::optional<LoweredTasks> cached = cache().load(key);
      latest = cached ? std::move(*cached) : lower_tasks(source, is_own, engine, key);
      latest_key = key;
    }
    for (LoweredPiece& piece : engines.emplace_back(latest).pieces) piece.origin = key;
  }
  LoweredTasks linked = link_engines(std::move(engines), model_);

  // An engine that could not optimise its tasks has only row-major ports.
  std::vector<int> blocks = source.channel_blocks;
  for (int task = 0; task < isize(blocks); ++task) {
    if (!backends_.abilities(engine_of_task[task]).takes_layers) blocks[task] = 0;
  }
  share_blocks_among_portable_pieces(linked, blocks);
  return linked;
}

LoweredTasks Compiler::lower_tasks(LaneModel& source, const std::vector<bool>& is_own,
                                   const EngineChoice& engine, const Digest& key) {
  const LoweringJob job = source.job(is_own, engine);
  std::optional<LoweredTasks> lowered;
  std::string optimiser_problem;
  try {
    lowered = lower_optimised(job, backends_.find(engine.name));
  } catch (const RunError& error) {
    inspector_->check();  // if the model itself is at fault, this says so
    optimiser_problem = error.what();
  }

  try {
    // A piece that leans on no other is the same in every lane, and so can be kept.
    const Abilities abilities = backends_.abilities(engine);
    if (!lowered) lowered = lower_portable(job, abilities, !abilities.compiles_slowly);
  } catch (const RunError& error) {
    refuse("{}: the plan cannot divide it so among engines: {}", model_.name, error.what());
  }

  // The slower form is not cached, or it would outlast the problem that caused it.
  if (optimiser_problem.empty()) {
    cache().store(key, *lowered);
  } else {
    warn_once("optimiser", fmt::format("each piece is optimised by itself, which makes plans with "
                                       "several tasks slower. {}",
                                       optimiser_problem));
  }
  return std::move(*lowered);
}

/// A lowering depends on which operators each task has, but not on its processor or its stage. So
/// replicas, and plans that differ only in those, share one.
Digest Compiler::lowering_key(const LaneModel& source, const std::vector<bool>& is_own,
                              const EngineChoice& engine) {
  const Lane& lane = source.lane;
  DigestBuilder key;
  key.add("lowering").add(cache().model_digest());
  key.add(build_digest(engine)).add(build_digest(reference_engine()));
  key.add(is_worth_planning_buffers(lane) ? 1 : 0).add(source.fixes_shapes ? 1 : 0);

  key.add(isize(lane.splits));
  for (const Split& split : lane.splits) {
    key.add(split.op).add(split.axis).add(isize(split.parts));
    for (const Part& part : split.parts) key.add(part.name).add(part.span.from).add(part.span.to);
  }
  for (int task = 0; task < isize(lane.tasks); ++task) {
    std::vector<int> operators = lane.tasks[task].operators;
    std::ranges::sort(operators);
    key.add(is_own[task] ? 1 : 0).add(source.channel_blocks[task]).add(isize(operators));
    for (const int op : operators) key.add(op);
  }
  return key.result();
}

/// All that decides what an engine makes of a graph: its build and options, ours, and the CPU.
Digest Compiler::build_digest(const EngineChoice& engine) {
  if (const auto known = build_digests_.find(engine); known != build_digests_.end()) {
    return known->second;
  }

  static const std::string this_machine =
      cpu_identity() + build_stamp(reinterpret_cast<const void*>(&link_engines));
  const EngineInfo info = backends_.find(engine.name).info();

  DigestBuilder digest;
  digest.add(this_machine).add(info.version).add(info.build_stamp).add(info.library);
  digest.add(engine.name).add(engine.device).add(engine.library).add(name_of(engine.precision));
  for (const auto& [option, value] : engine.options) digest.add(option).add(value);
  return build_digests_[engine] = digest.result();
}

}  // namespace parapipe
