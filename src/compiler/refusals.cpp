// The part of the compiler that asks a processor whether it takes some operators.
#include <set>

#include "compiler/lane_model.h"
#include "compiler/piece_request.h"

namespace parapipe {

std::string Compiler::why_not(const std::vector<int>& operators, const Processor& processor) {
  // The second task stands for the rest of the model, and is not compiled.
  Lane lane{.tasks = {{0, operators}, {}}};
  const std::set<int> tried(operators.begin(), operators.end());
  for (int op = 0; op < isize(model_.operators); ++op) {
    if (!tried.contains(op)) lane.tasks.back().operators.push_back(op);
  }
  std::string refusal = refusals(lane, {true, false}, processor).front();
  if (refusal.empty()) note_kept(operators, processor);
  return refusal;
}

std::vector<std::string> Compiler::why_not_each(const Processor& processor) {
  const std::vector<int> order = topological_order(model_.dag);
  Lane lane;
  for (const int op : order) lane.tasks.push_back({0, {op}});
  const std::vector<std::string> by_task =
      refusals(lane, std::vector<bool>(order.size(), true), processor);

  std::vector<std::string> by_operator(order.size());
  for (int task = 0; task < isize(order); ++task) by_operator[order[task]] = by_task[task];
  return by_operator;
}

/// By task, why the processor does not take it. Only those that are `is_asked` are tried.
std::vector<std::string> Compiler::refusals(const Lane& lane, const std::vector<bool>& is_asked,
                                            const Processor& processor) {
  backends_.find(processor.engine.name);
  const Abilities abilities = backends_.abilities(processor.engine);
  const size_t count = lane.tasks.size();
  if (abilities.runs_everything) return std::vector<std::string>(count);

  LaneModel source(*this, lane, std::vector(count, processor.engine));
  LoweredTasks lowered;
  try {
    // No task may then lean on another for a node that belongs to neither.
    lowered = lower_portable(source.job(is_asked, processor.engine), abilities,
                             /*shares_nodes=*/false);
  } catch (const RunError& error) {
    return {count, error.what()};
  }

  // Where sizes are fixed, an operator that computes on them alone needs no processor.
  std::vector<std::string> problems(count, source.fixes_shapes ? "" : "it computes nothing");
  const Digest origin = lowering_key(source, is_asked, processor.engine);
  for (LoweredPiece& piece : lowered.pieces) {
    const int task = piece.task;
    piece.origin = origin;
    const LoweredTasks alone{.pieces = {std::move(piece)}};
    const std::vector<Site> sites = {{processor, abilities}};
    CompileRequest request{{request_for(alone, 0, sites.front(), choose_forms(alone, sites))}};
    request.pieces.front().is_worth_caching = false;
    request.pieces.front().is_only_a_question = true;
    try {
      compile_pieces(request);
      problems[task].clear();
    } catch (const CompilingFailed&) {
      throw;
    } catch (const RunError& error) {
      problems[task] = error.what();
    }
  }
  return problems;
}

}  // namespace parapipe
