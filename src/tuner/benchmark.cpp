#include "tuner/benchmark.h"

#include <chrono>
#include <ctime>
#include <thread>

#include "base/text.h"
#include "platform/thermal.h"
#include "tuner/correction.h"

namespace parapipe {
namespace {

constexpr int kRoundsOfAll = 5;
constexpr int kMostRounds = 25;
constexpr double kLongestTrialMs = 150;
/// Within this fraction of the best, noise could still decide.
constexpr double kCloseRace = 0.12;

/// Some engines' threads spin on after a run, for a tenth of a second on a slow core. That would
/// halve the speed of whoever has the next trial.
void wait_until_idle() {
  constexpr std::chrono::milliseconds kLook{4};
  constexpr int kMostLooks = 100;
  constexpr double kIdleShare = 0.1;
  for (int look = 0; look < kMostLooks; ++look) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(kLook);
    if (1000.0 * (std::clock() - before) / CLOCKS_PER_SEC < kIdleShare * kLook.count()) return;
  }
}

/// The order of the operators inside a task makes no difference to how it runs.
std::vector<Lane> canonical(std::vector<Lane> lanes) {
  for (Lane& lane : lanes) {
    for (Task& task : lane.tasks) std::ranges::sort(task.operators);
  }
  return lanes;
}

}  // namespace

Benchmark::Benchmark(Compiler& compiler, const PlanScope& scope, const std::vector<Frame>& frames,
                     const Reference& reference, const Progress& progress)
    : compiler_(compiler),
      scope_(scope),
      frames_(frames),
      reference_(reference),
      progress_(progress) {}

int Benchmark::find(const Plan& plan) const {
  const std::vector<Lane> wanted = canonical(plan.lanes);
  for (int i = 0; i < isize(candidates_); ++i) {
    const std::optional<Plan>& entered = candidates_[i].entry.plan;
    if (entered && canonical(entered->lanes) == wanted) return i;
  }
  return kNone;
}

const Plan& Benchmark::entered_as(const Plan& plan) const {
  return candidates_.at(find(plan)).entry.plan.value();
}

void Benchmark::withdraw(const Plan& plan) { candidates_.erase(candidates_.begin() + find(plan)); }

std::string Benchmark::enter(ScoredPlan entry) {
  if (const int known = entry.plan ? find(*entry.plan) : kNone; known != kNone) {
    if (!entry.baseline.empty()) candidates_[known].entry.baseline = entry.baseline;
    return "";
  }
  progress_("preparing {}", entry.name);
  const double began_ms = now_ms();
  Candidate candidate{std::move(entry)};
  if (candidate.entry.plan) {
    try {
      candidate.pipeline = std::make_unique<Pipeline>(compiler_, scope_, *candidate.entry.plan);
    } catch (const InputError& error) {
      // A backend may refuse a task although it takes each of its operators.
      return error.what();
    }
    const Verdict verdict = reference_.check(*candidate.pipeline);
    if (!verdict.problem.empty()) return verdict.problem;
  } else {
    candidate.run_uncut = compiler_.inspector().load_with_defaults();
    candidate.run_uncut(frames_.front());
  }
  candidates_.push_back(std::move(candidate));
  longest_entry_ms_ = std::max(longest_entry_ms_, now_ms() - began_ms);
  return "";
}

std::vector<TimedLane> Benchmark::time_tasks(const std::vector<Lane>& lanes,
                                             const Deadline& deadline) {
  constexpr double kTrialMs = 40;
  std::vector<std::vector<TaskRun>> runs(lanes.size());
  for (int round = 0; round == 0 || (round < kMostRounds && !deadline.passed()); ++round) {
    cool_down(deadline.share(0.1), progress_);
    for (int i = 0; i < isize(lanes); ++i) {
      wait_until_idle();
      measure_trial(*candidates_.at(find({{lanes[i]}})).pipeline, frames_, {2, kTrialMs}, &runs[i]);
    }
  }
  std::vector<TimedLane> timed;
  timed.reserve(lanes.size());
  for (int i = 0; i < isize(lanes); ++i) timed.push_back(with_measured_times(lanes[i], runs[i]));
  return timed;
}

void Benchmark::run_trial(Candidate& candidate, double trial_ms, const Deadline& deadline) {
  cool_down(deadline.share(0.1), progress_);
  wait_until_idle();
  if (candidate.pipeline) {
    candidate.trials.push_back(measure_trial(*candidate.pipeline, frames_, {1, trial_ms}));
    return;
  }
  candidate.trials.push_back(measure_trial(candidate.run_uncut, frames_, {1, trial_ms}));
}

/// The candidates that could still turn out to have the best latency or the best frame rate.
std::vector<Benchmark::Candidate*> Benchmark::leaders() {
  const std::vector<Prediction> figures = figures_of(results());
  const FrontEnds best = front_ends(figures);
  std::vector<Candidate*> close;
  for (int i = 0; i < isize(candidates_); ++i) {
    if (figures[i].latency_ms <= figures[best.latency].latency_ms * (1 + kCloseRace) ||
        figures[i].fps * (1 + kCloseRace) >= figures[best.throughput].fps) {
      close.push_back(&candidates_[i]);
    }
  }
  return close;
}

// Each round starts with another candidate, so that none always follows the same one. A round that
// would not end by the deadline is not begun, since that would favour those who come first in it.
void Benchmark::measure(const Deadline& deadline) {
  if (candidates_.empty()) return;
  std::vector<Candidate*> racing;
  racing.reserve(candidates_.size());
  for (Candidate& candidate : candidates_) racing.push_back(&candidate);
  const double trial_ms =
      std::min(kLongestTrialMs, deadline.remaining_ms() / (kMostRounds * isize(racing)));
  progress_("measuring {} in turn", counted(isize(racing), "candidate"));
  const Deadline for_all = deadline.share(0.3);
  for (int round = 0; round < kMostRounds; ++round) {
    if (round >= kRoundsOfAll || (round > 0 && for_all.passed())) racing = leaders();
    double round_ms = 0;
    for (const Candidate* candidate : racing) round_ms += candidate->trial_ms;
    if (round_ms > deadline.remaining_ms()) break;
    for (int i = 0; i < isize(racing); ++i) {
      Candidate& candidate = *racing[(i + round) % racing.size()];
      const double began_ms = now_ms();
      run_trial(candidate, trial_ms, deadline);
      candidate.trial_ms = now_ms() - began_ms;
    }
  }
}

std::vector<ScoredPlan> Benchmark::results() const {
  std::vector<ScoredPlan> entries;
  for (const Candidate& candidate : candidates_) {
    if (!candidate.trials.empty())
      entries.emplace_back(candidate.entry).measured = summarise(candidate.trials);
  }
  return entries;
}

}  // namespace parapipe
