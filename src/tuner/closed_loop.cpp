#include "tuner/closed_loop.h"

#include "planner/splitting.h"
#include "schedule/simulate.h"
#include "tuner/correction.h"
#include "tuner/planning.h"

namespace parapipe {
namespace {

constexpr int kMostFeedbackRounds = 5;
constexpr double kLongestSamplingMs = 3000;
constexpr double kLongestMappingMs = 1000;
/// How many lanes go on from one round to the next.
constexpr int kKept = 2;
/// By round: splits are tried even where they are predicted to lose by this factor.
constexpr std::array kEagerness = {1.15, 1.3, 1.05, 1.15, 1.0};

double latency_ms(const TimedLane& timed) { return std::ranges::max(timed.end_ms); }

class ClosedLoop {
 public:
  ClosedLoop(Benchmark& benchmark, CostTable& table, Mapper mapper)
      : benchmark_(benchmark), table_(table), mapper_(mapper) {}

  std::vector<std::string> run(const Lane& first, const Deadline& deadline,
                               const Progress& progress) {
    add(first);
    if (const std::optional<Lane> team = quickest_team()) add(*team);
    double round_ms = 3 * benchmark_.longest_entry_ms();  // it enters two lanes, and times them
    for (int round = 0; round < kMostFeedbackRounds && 0.8 * round_ms < deadline.remaining_ms();
         ++round) {
      const double began_ms = now_ms();
      const Deadline share = deadline.share(1.0 / std::min(3, kMostFeedbackRounds - round));
      propose(round, share.share(0.5));
      progress("timing {} lanes stretch by stretch", racing_.size());
      learn(share.share(0.8).within_ms(kLongestSamplingMs));
      round_ms = now_ms() - began_ms;
    }
    return problems_;
  }

 private:
  std::optional<Lane> quickest_team() const {
    std::optional<Lane> best;
    double best_ms = kInfinity;
    for (int p = 0; p < table_.processor_count(); ++p) {
      Lane lane = uncut_lane(table_.dag, p);
      const double ms = task_duration_ms(table_, lane.tasks.front());
      if (ms < best_ms) std::tie(best, best_ms) = std::pair(std::move(lane), ms);
    }
    return best;
  }

  void add(const Lane& lane) {
    const ScoredPlan entry = scored_plan({{lane}}, table_);
    const bool is_new = !benchmark_.has(*entry.plan);
    if (const std::string problem = benchmark_.enter(entry); !problem.empty()) {
      problems_.push_back(fmt::format("dropped '{}': {}", entry.name, problem));
      return;
    }
    if (is_new) own_.push_back(lane);
    intern(racing_, benchmark_.entered_as(*entry.plan).lanes.front());
  }

  void propose(int round, const Deadline& deadline) {
    if (deadline.passed()) return;
    // Leaving the slower units some slack pays where their times scatter.
    const CostTable costs = round % 2 == 1 ? with_cautious_helpers(table_) : table_;
    const Deadline for_mapping = deadline.share(0.3).within_ms(kLongestMappingMs);
    const Lane mapped{1, map_operators(costs, mapper_, for_mapping).schedule};
    if (mapper_ == Mapper::kAuto) {
      const Lane split = with_splits(table_, with_predicted_times(table_, mapped),
                                     kEagerness.at(round), deadline.share(0.5));
      if (!split.splits.empty()) add(split);
    }
    if (round > 0 && !deadline.passed()) add(mapped);
  }

  void learn(const Deadline& deadline) {
    if (racing_.empty()) return;
    std::vector<TimedLane> timed = benchmark_.time_tasks(racing_, deadline);
    correct_by_runs(table_, timed);
    const Lane spliced = splice(table_, timed);
    std::ranges::stable_sort(timed, {}, latency_ms);
    racing_.clear();
    for (int i = 0; i < isize(timed); ++i) {
      const Lane& lane = timed[i].lane;
      if (i < kKept || lane.tasks.size() == 1) {
        racing_.push_back(lane);
      } else if (std::erase(own_, lane) > 0) {
        benchmark_.withdraw({{lane}});
      }
    }
    add(spliced);
  }

  Benchmark& benchmark_;
  CostTable& table_;
  Mapper mapper_;
  std::vector<Lane> racing_;
  /// Those that were not in the benchmark before.
  std::vector<Lane> own_;
  std::vector<std::string> problems_;
};

}  // namespace

std::vector<std::string> improve_latency(Benchmark& benchmark, CostTable& table,
                                         const Plan& predicted_best, Mapper mapper,
                                         const Deadline& deadline, const Progress& progress) {
  const Lane& first = predicted_best.lanes.front();
  if (table.unit_count() == 1 || predicted_best.lanes.size() > 1 || first.frames_in_flight > 1) {
    return {};
  }
  return ClosedLoop(benchmark, table, mapper).run(first, deadline, progress);
}

}  // namespace parapipe
