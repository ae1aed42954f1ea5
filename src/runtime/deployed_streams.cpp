#include "runtime/deployed_streams.h"

namespace parapipe {
namespace {

bool are_for_one_model(const BoundPlan& a, const BoundPlan& b) {
  return a.model.onnx == b.model.onnx;
}

/// Equal pieces on single cores are one object in any case. Asking an engine to share the weights
/// of unequal ones may make it keep their original form too.
bool have_only_equal_pieces_on_cores(const std::vector<BoundPlan>& plans,
                                     const std::vector<int>& streams) {
  const BoundPlan& first = plans[streams.front()];
  const Lane& first_lane = first.plan.lanes.front();
  for (const int s : streams) {
    const auto is_equal_on_a_core = [&](const Task& task, const Task& other) {
      const Processor& processor = plans[s].scope.processors[task.processor];
      return !is_team(processor) && !is_accelerator(processor) &&
             task.operators == other.operators &&
             processor.engine == first.scope.processors[other.processor].engine;
    };
    for (const Lane& lane : plans[s].plan.lanes) {
      if (!std::ranges::equal(lane.tasks, first_lane.tasks, is_equal_on_a_core)) return false;
    }
  }
  return true;
}

}  // namespace

std::vector<BoundPlan> bind_streams(const Workload& streams, const std::vector<JsonValue>& plans,
                                    const Platform& platform) {
  std::vector<BoundPlan> bound;
  std::vector<Processor> processors;
  for (const StreamSpec& stream : streams) {
    bound.push_back(naming_the_stream(stream, [&] {
      const JsonValue& plan = plans[bound.size()];
      const InputShapes shapes = PlanFile(plan).origin().fixed_shapes;
      for (int earlier = isize(bound) - 1; earlier >= 0; --earlier) {
        if (is_same_place(streams[earlier].model, stream.model) &&
            bound[earlier].origin.fixed_shapes == shapes) {
          return bind_beside(bound[earlier], plan, platform);
        }
      }
      return bind_in_place(load_model(stream.model), plan, platform);
    }));
    std::ranges::copy(bound.back().scope.processors, std::back_inserter(processors));
  }

  if (platform.cores.empty()) return bound;
  const CoreMoves moves(processors, platform.cores, read_topology());
  for (BoundPlan& plan : bound) plan.scope = moves.applied_to(plan.scope);
  return bound;
}

std::vector<BoundPlan> bind_streams(const Workload& streams, const Platform& platform) {
  std::vector<JsonValue> plans;
  for (const StreamSpec& stream : streams) {
    plans.push_back(naming_the_stream(stream, [&] { return JsonValue::read(stream.plan); }));
  }
  return bind_streams(streams, plans, platform);
}

Pipelines start_streams(const Workload& streams, const std::vector<BoundPlan>& plans,
                        const Platform& platform) {
  const MemoryTrim afterwards;
  const SharedExecutor executor;
  Pipelines pipelines(streams.size());
  for (int first = 0; first < isize(streams); ++first) {
    std::vector<int> siblings = indices(isize(streams));
    std::erase_if(siblings, [&](int s) { return !are_for_one_model(plans[s], plans[first]); });
    if (siblings.front() != first) continue;

    const bool has_several_plans =
        siblings.size() > 1 && !have_only_equal_pieces_on_cores(plans, siblings);
    ModelLoader loader(plans[first], platform, has_several_plans);
    for (const int s : siblings) {
      const Pace pace = pace_of(streams[s], frames_in_flight(plans[s].plan));
      pipelines[s] = naming_the_stream(streams[s], [&] {
        return loader.start({{loader.compiled(plans[s])}}, {streams[s].name, pace, executor});
      });
    }
  }
  return pipelines;
}

}  // namespace parapipe
