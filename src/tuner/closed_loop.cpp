#include "tuner/closed_loop.h"

#include "base/text.h"
#include "planner/engine_choice.h"
#include "planner/mappers/layer_switched.h"
#include "planner/splitting.h"
#include "schedule/simulate.h"
#include "tuner/correction.h"
#include "tuner/lane_timing.h"
#include "tuner/planning.h"
#include "tuner/slack.h"

namespace parapipe {
namespace {

constexpr int kMostFeedbackRounds = 5;
constexpr double kLongestMappingMs = 1000;

/// Of the time that the loop has left. A fit usually needs far less.
constexpr double kShareForAFit = 0.1;

/// How many of the quickest lanes go on from one round to the next.
constexpr int kLanesKept = 2;

/// By round: splits are tried even where they are predicted to lose by this factor, because the
/// prediction may be what is wrong.
constexpr std::array<double, kMostFeedbackRounds> kEagerness = {1.15, 1.3, 1.05, 1.15, 1.0};

/// With devices, splits are more often predicted too well.
constexpr double kEagernessWithDevices = 1.03;

double measured_latency_ms(const TimedLane& timed) { return std::ranges::max(timed.end_ms); }

class ClosedLoop {
 public:
  ClosedLoop(const Workbench& bench, Benchmark& benchmark, const CostTable& table,
             const SearchOptions& options, const Deadline& deadline)
      : bench_(bench),
        benchmark_(benchmark),
        table_(table),
        has_devices_(has_border_costs(table)),
        options_(options),
        deadline_(deadline) {}

  std::vector<std::string> run(const Lane& first) {
    add(first);
    if (const std::optional<Lane> uncut = quickest_uncut_lane()) add(*uncut);
    if (options_.mapper == Mapper::kAuto) add(quickest_lane_without_branches());

    // A round is begun only if it is likely to end in time. The first times the lanes twice, and
    // each later one takes about as long as the one before.
    double round_ms = 2 * ms_to_time(bench_, table_, in_play_);
    for (int round = 0; round < kMostFeedbackRounds; ++round) {
      if (0.8 * round_ms >= deadline_.remaining_ms()) break;
      const double began_ms = now_ms();
      const Deadline share = deadline_.share(1.0 / std::min(3, kMostFeedbackRounds - round));

      propose_lanes(round, share.share(0.5));
      if (in_play_.empty()) break;
      options_.progress("timing {} segment by segment", counted(isize(in_play_), "lane"));
      learn_from_runs(share.share(0.8));
      round_ms = now_ms() - began_ms;
    }
    return notes_;
  }

 private:
  std::optional<Lane> quickest_uncut_lane() const {
    std::optional<Lane> best;
    double best_ms = kInfinity;
    for (int p = 0; p < table_.processor_count(); ++p) {
      Lane lane = uncut_lane(table_.dag, p);
      const double ms = task_duration_ms(table_, lane.tasks.front());
      if (ms >= best_ms) continue;
      best = std::move(lane);
      best_ms = ms;
    }
    return best;
  }

  /// One operator at a time, each on the best engine of the same units. Its time depends least on
  /// how well the cores keep in step.
  Lane quickest_lane_without_branches() const {
    std::vector<Schedule> schedules = {layer_switched(table_)};
    for (const int p : one_for_each_unit_set(table_)) {
      if (const auto lane = lane_of_best_engines(table_, p)) schedules.push_back(lane->tasks);
    }
    return {1, cheapest(table_, std::move(schedules))};
  }

  /// Enters the lane in the benchmark if it is not there, and has the next round time it. It does
  /// neither if the lane would take too much time or memory.
  void add(const Lane& lane) {
    const ScoredPlan entry = scored_plan({{lane}}, table_);
    const bool is_new = !benchmark_.has(*entry.plan);
    if (is_new && (!benchmark_.fits(*entry.plan) ||
                   benchmark_.ms_to_enter(*entry.plan) > deadline_.remaining_ms())) {
      return;
    }
    if (const std::string problem = benchmark_.enter(entry); !problem.empty()) {
      intern(notes_, fmt::format("dropped '{}': {}", entry.name, problem));
      return;
    }
    if (is_new) entered_here_.push_back(lane);
    intern(in_play_, benchmark_.entered_as(*entry.plan).lanes.front());
  }

  /// This planning follows measurements, which never repeat, so only the clock limits it.
  SearchContext until(const Deadline& deadline) const {
    return {options_.settings, options_.seed, kInfinity, deadline};
  }

  /// With devices, the rounds take turns at three ways of dealing out the parts of a split: to the
  /// devices alone, which keep in step best, to the cores as well but with some slack, and to all
  /// as the table says.
  CostTable table_for_splits(int round) const {
    CostTable costs = with_all_units_busy(table_);
    if (has_devices_ && round % 3 == 1) return with_cautious_helpers(std::move(costs));
    if (!has_devices_ || round % 3 != 0) return costs;

    const auto is_splitting_device = [](auto& p) { return p.takes_parts && is_accelerator(p); };
    if (std::ranges::count_if(costs.processors, is_splitting_device) < 2) return costs;
    for (Processor& processor : costs.processors)
      processor.takes_parts = is_splitting_device(processor);
    return costs;
  }

  /// Maps the operators anew, and adds that lane with and without splits.
  void propose_lanes(int round, const Deadline& deadline) {
    if (deadline.passed()) return;

    // Every other round leaves the slower units some slack, which pays where their times scatter.
    const CostTable busy = with_all_units_busy(table_);
    const CostTable costs = round % 2 == 1 ? with_cautious_helpers(busy) : busy;
    const Deadline for_mapping = deadline.share(0.3).within_ms(kLongestMappingMs);
    const SearchSwitches& use = options_.settings.use;
    const Lane mapped =
        use.branches ? Lane{1, map_operators(costs, options_.mapper, until(for_mapping)).schedule}
                     : quickest_lane_without_branches();

    if (options_.mapper == Mapper::kAuto && use.splits) {
      const double eagerness = has_devices_ ? kEagernessWithDevices : kEagerness.at(round);
      const Lane split = with_splits(table_for_splits(round), with_predicted_times(busy, mapped),
                                     eagerness, until(deadline.share(0.5)));
      if (!split.splits.empty()) add(split);
    }

    // In the first round the table is still the one that the search has mapped.
    if (round > 0 && !deadline.passed()) add(mapped);
  }

  /// Times the lanes in play, corrects the table, keeps the best lanes, and adds their splice.
  void learn_from_runs(const Deadline& deadline) {
    if (ms_to_time(bench_, table_, in_play_) > deadline_.remaining_ms()) return;
    std::vector<TimedLane> timed = time_lanes(bench_, table_, in_play_, deadline);
    table_ = corrected_by_lanes(table_, timed, deadline_.share(kShareForAFit));
    const Lane spliced = splice(table_, timed, options_.settings.splits);

    // An uncut lane always stays, since any segment may turn out to be quickest on it.
    std::ranges::stable_sort(timed, {}, measured_latency_ms);
    in_play_.clear();
    for (int rank = 0; rank < isize(timed); ++rank) {
      const Lane& lane = timed[rank].lane;
      if (rank < kLanesKept || lane.tasks.size() == 1) {
        in_play_.push_back(lane);
      } else if (std::erase(entered_here_, lane) > 0) {
        benchmark_.withdraw({{lane}});
      }
    }
    add(spliced);
  }

  Workbench bench_;
  Benchmark& benchmark_;

  /// The loop's own copy. Its lanes have many short tasks, which run more slowly than long ones.
  /// That should guide the loop, but must not stay in the times that all plans are predicted by.
  CostTable table_;
  bool has_devices_;
  const SearchOptions& options_;
  Deadline deadline_;
  std::vector<Lane> in_play_;

  /// Only these may be withdrawn. The others are finalists in their own right.
  std::vector<Lane> entered_here_;
  std::vector<std::string> notes_;
};

}  // namespace

std::vector<std::string> improve_latency(const Workbench& bench, Benchmark& benchmark,
                                         const CostTable& table, const Plan& predicted_best,
                                         const SearchOptions& options, const Deadline& deadline) {
  // Segments can be exchanged only between lanes that run one frame at a time.
  const Lane& first = predicted_best.lanes.front();
  if (table.unit_count() == 1 || predicted_best.lanes.size() > 1 || first.frames_in_flight > 1) {
    return {};
  }
  return ClosedLoop(bench, benchmark, table, options, deadline).run(first);
}

}  // namespace parapipe
