#include "tuner/workload/tune_workload.h"

#include "base/json_writer.h"
#include "formats/exclusion.h"
#include "frames/sample_frames.h"
#include "runtime/verify.h"

namespace parapipe {
namespace {

/// The share of the time limit for tuning the models one by one.
constexpr double kShareForModels = 0.6;

/// Each round searches, loads and measures. Within one, searching has this share of the time, and
/// measuring this share of what is left once the plans are loaded.
constexpr int kWorkloadRounds = 2;
constexpr double kShareForPlacing = 0.3;
constexpr double kShareForMeasuring = 0.7;
constexpr double kShortestMeasuringMs = 300;
constexpr double kLongestMeasuringMs = 8000;

constexpr int kMostFramesOfAStream = 8;
constexpr int kRandomFramesOfAStream = 2;

/// A run in which every stream has this fraction of its frames on time shows that the plans fit.
constexpr double kMostlyOnTime = 0.95;

double least_on_time(const DeploymentMeasurement& measured) {
  return std::ranges::min(measured.streams, {}, &StreamMeasurement::on_time).on_time();
}

/// Scales each processor's times by how long tasks took on those like it, which have the same
/// engine and as many cores. Cores of a sort that was not used follow all the others.
void correct_table(const std::vector<BoundPlan>& bound, const DeploymentMeasurement& measured,
                   const std::vector<int>& streams, double most_ratio, CostTable& table) {
  const auto ratio_among = [&](auto is_counted) -> std::optional<double> {
    double observed_ms = 0;
    double expected_ms = 0;
    for (const int s : streams) {
      for (int p = 0; p < bound[s].scope.processor_count(); ++p) {
        if (!is_counted(bound[s].scope.processors[p])) continue;
        observed_ms += measured.streams[s].observed_ms[p];
        expected_ms += measured.streams[s].expected_ms[p];
      }
    }
    return expected_ms > 0 ? std::optional(observed_ms / expected_ms) : std::nullopt;
  };
  const double of_all_cores =
      ratio_among([](const Processor& any) { return !is_accelerator(any); }).value_or(1);

  for (int p = 0; p < table.processor_count(); ++p) {
    Processor& processor = table.processors[p];
    const auto is_alike = [&](const Processor& other) {
      if (is_accelerator(processor)) return other.name == processor.name;
      return other.engine == processor.engine && other.units.size() == processor.units.size();
    };
    const double ratio = std::min(
        most_ratio, ratio_among(is_alike).value_or(is_accelerator(processor) ? 1 : of_all_cores));
    processor.task_ms *= ratio;
    processor.border_ms_per_mb *= ratio;
    for (int op = 0; op < table.operator_count(); ++op) table.ms[op][p] *= ratio;
  }
}

class WorkloadTuner {
 public:
  WorkloadTuner(const WorkloadRequest& request, const Tuning& options)
      : options_(options), progress_(options.search.progress), streams_(request.streams) {
    result_.limits = options.search.limits;
    result_.problem = {.streams = streams_,
                       .model_of = number_alike_streams(streams_,
                                                        [](auto& a, auto& b) {
                                                          return is_same_place(a.model, b.model) &&
                                                                 a.shapes == b.shapes;
                                                        }),
                       .headroom = request.headroom.value_or(
                           options.search.settings.workloads.headroom_for_measured_costs)};
  }

  DeploymentResult run() {
    require_energies_if_limited(options_);
    // A mistake in the last stream should not show only after the others have been tuned.
    for (const StreamSpec& stream : streams_) {
      frames_.push_back(naming_the_stream(stream, [&] {
        return sample_frames(model_for(stream), {stream.input}, {}, kMostFramesOfAStream,
                             kRandomFramesOfAStream);
      }));
    }
    tune_models(options_.search.deadline.share(kShareForModels));

    std::optional<DeploymentResult> best;
    double round_ms = 0;
    for (int round = 0; round < kWorkloadRounds; ++round) {
      const Deadline& deadline = options_.search.deadline;
      if (best && deadline.remaining_ms() < round_ms / 2) break;
      const double began_ms = now_ms();
      const std::vector<BoundPlan> bound =
          place_and_measure(deadline.share(1.0 / (kWorkloadRounds - round)));
      round_ms = now_ms() - began_ms;

      if (!best || !is_better(*best, result_)) best = result_;

      // A disturbance only ever slows a run, so the tables keep the quickest that has been seen.
      const double most_ratio = round == 0 ? kInfinity : 1;
      for (int model = 0; model < isize(result_.problem.models); ++model) {
        correct_table(bound, *result_.measured, streams_of(model), most_ratio,
                      result_.problem.models[model].table);
      }
    }

    best->problem = std::move(result_.problem);
    if (!best->found.shortage && least_on_time(*best->measured) < kMostlyOnTime) {
      best->notes.emplace_back(
          "some frames were late although the plans should fit; `parapipe bench` measures for "
          "longer, and shows whether the machine has become slower than it was profiled");
    }
    return std::move(*best);
  }

 private:
  /// The later round has the better tables, so the earlier needs its measurement to speak for it.
  static bool is_better(const DeploymentResult& earlier, const DeploymentResult& later) {
    if (earlier.found.shortage) return false;
    const double on_time = least_on_time(*earlier.measured);
    if (later.found.shortage) return on_time >= kMostlyOnTime;
    return std::min(on_time, kMostlyOnTime) > least_on_time(*later.measured);
  }

  Model model_for(const StreamSpec& stream) const {
    return options_.platform.sized_model(load_model(stream.model), stream.shapes);
  }

  std::vector<int> streams_of(int model) const {
    std::vector<int> streams = indices(isize(streams_));
    std::erase_if(streams, [&](int s) { return result_.problem.model_of[s] != model; });
    return streams;
  }

  void tune_models(const Deadline& deadline) {
    const int count = std::ranges::max(result_.problem.model_of) + 1;
    for (int model = 0; model < count; ++model) {
      const StreamSpec& stream = streams_[streams_of(model).front()];
      Tuning alone = options_;
      alone.input = {stream.input};
      alone.search.limits = {};
      alone.search.deadline = deadline.share(1.0 / (count - model));
      alone.search.time_limit_s *= kShareForModels / count;

      TuneResult tuned = naming_the_stream(stream, [&] { return tune(model_for(stream), alone); });
      throw_if_interrupted();
      result_.flags = tuned.flags;
      if (tuned.conditions) {
        for (const std::string& warning : tuned.conditions->warnings())
          intern(result_.notes, warning);
      }
      ModelCosts& costs = result_.problem.models.emplace_back(ModelCosts{std::move(tuned.table)});
      for (ScoredPlan& scored : tuned.front) costs.front.push_back(std::move(scored.plan.value()));
    }
  }

  std::vector<BoundPlan> place_and_measure(const Deadline& deadline) {
    while (true) {
      progress_("placing {} together", counted(isize(streams_), "stream"));
      SearchOptions search = options_.search;
      search.time_limit_s *= (1 - kShareForModels) / kWorkloadRounds * kShareForPlacing;
      search.deadline = Deadline::in_ms(1000 * search.time_limit_s);
      result_.found = search_jointly(result_.problem, search);

      const std::vector<BoundPlan> bound =
          bind_streams(streams_, plan_documents(), options_.platform);
      const Pipelines pipelines = start_if_right(bound);
      if (pipelines.empty()) continue;

      progress_("running them at their rates");
      warm_up(streams_, pipelines, frames_);
      const double ms = std::clamp(kShareForMeasuring * deadline.remaining_ms(),
                                   kShortestMeasuringMs, kLongestMeasuringMs);
      result_.measured = measure_streams(streams_, bound, pipelines, frames_, {.ms = ms});
      return bound;
    }
  }

  std::vector<JsonValue> plan_documents() const {
    std::vector<JsonValue> documents;
    for (int s = 0; s < isize(streams_); ++s) {
      const Json plan = plan_json(result_.found.plans[s], result_.problem.table_of(s));
      documents.push_back(JsonValue::parse(to_text(plan), "its plan"));
    }
    return documents;
  }

  /// Returns nothing if a plan cannot be loaded or gives wrong outputs. The processors that may be
  /// to blame are then withdrawn.
  Pipelines start_if_right(const std::vector<BoundPlan>& bound) {
    progress_("checking their outputs");
    Pipelines pipelines;
    try {
      pipelines = start_streams(streams_, bound, options_.platform);
    } catch (const InputError&) {
      for (int s = 0; s < isize(streams_); ++s) {
        try {
          start(bound[s], options_.platform);
        } catch (const InputError& error) {
          withdraw_processors_of(s, error.what());
          return {};
        }
      }
      throw;
    }

    for (int model = 0; model < isize(result_.problem.models); ++model) {
      const std::vector<int> streams = streams_of(model);
      Compiler compiler = options_.platform.compiler_for(bound[streams.front()].model);
      const Reference reference(compiler, frames_[streams.front()], options_.tolerance,
                                options_.platform.selection.allows_half);
      for (const int s : streams) {
        const Verdict verdict = reference.check(*pipelines[s]);
        if (verdict.problem.empty()) continue;
        withdraw_processors_of(s, verdict.problem);
        return {};
      }
    }
    return pipelines;
  }

  void withdraw_processors_of(int stream, const std::string& problem) {
    CostTable& table = result_.problem.models[result_.problem.model_of[stream]].table;
    std::vector<std::string> suspects;
    for (const Lane& lane : result_.found.plans[stream].lanes) {
      for (const int p : processors_of(lane.tasks)) {
        if (table.processors[p].engine != EngineChoice{})
          suspects.push_back(table.processors[p].name);
      }
    }

    std::vector<int> others = indices(table.processor_count());
    std::erase_if(others, [&](int p) { return is_excluded(table.processors[p], suspects); });
    const std::string& name = streams_[stream].name;
    if (suspects.empty() || !table.can_run_all(others)) fail("stream '{}': {}", name, problem);

    withdraw_excluded(suspects, table);
    result_.notes.push_back(
        fmt::format("stream '{}' does without {}: {}", name, quoted_list(suspects), problem));
  }

  const Tuning& options_;
  const Progress& progress_;
  const Workload& streams_;
  /// By stream.
  std::vector<std::vector<Frame>> frames_;
  DeploymentResult result_;
};

}  // namespace

DeploymentResult tune_workload(const WorkloadRequest& request, const Tuning& options) {
  return WorkloadTuner(request, options).run();
}

}  // namespace parapipe
