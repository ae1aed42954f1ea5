#include "tune/contest.h"

#include <chrono>
#include <ctime>
#include <thread>

#include "machine/thermal.h"
#include "support/text.h"
#include "tune/correction.h"

namespace parapipe {
namespace {

constexpr int kRoundsOfAll = 5;
constexpr int kMostRounds = 25;
constexpr double kLongestTurnMs = 150;
/// Within this fraction of the best, noise could still decide.
constexpr double kCloseRace = 0.12;

/// Some engines' threads spin on after a run, for a tenth of a second on a slow core. That would
/// halve the speed of whoever has the next turn.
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

Contest::Contest(const Model& model, Engine& engine, const Workload& workload,
                 const std::vector<Frame>& frames, const Reference& reference,
                 const Progress& progress)
    : model_(model),
      engine_(engine),
      workload_(workload),
      frames_(frames),
      reference_(reference),
      progress_(progress) {}

int Contest::find(const Plan& plan) const {
  const std::vector<Lane> wanted = canonical(plan.lanes);
  for (int i = 0; i < isize(contestants_); ++i) {
    const std::optional<Plan>& entered = contestants_[i].entry.plan;
    if (entered && canonical(entered->lanes) == wanted) return i;
  }
  return kNone;
}

const Plan& Contest::entered_as(const Plan& plan) const {
  return contestants_.at(find(plan)).entry.plan.value();
}

void Contest::withdraw(const Plan& plan) { contestants_.erase(contestants_.begin() + find(plan)); }

std::string Contest::enter(Entry entry) {
  if (const int known = entry.plan ? find(*entry.plan) : kNone; known != kNone) {
    if (!entry.baseline.empty()) contestants_[known].entry.baseline = entry.baseline;
    return "";
  }
  progress_("preparing {}", entry.name);
  const double began_ms = now_ms();
  Contestant contestant{std::move(entry)};
  if (contestant.entry.plan) {
    try {
      contestant.pipeline =
          std::make_unique<Pipeline>(model_, engine_, workload_, *contestant.entry.plan);
    } catch (
        const InputError& error) {  // a backend may refuse a task whose operators it takes singly
      return error.what();
    }
    const Verdict verdict = reference_.check(*contestant.pipeline);
    if (!verdict.problem.empty()) return verdict.problem;
  } else {
    contestant.uncut = engine_.prepare_default();
    run_whole(*contestant.uncut, model_, frames_.front());
  }
  contestants_.push_back(std::move(contestant));
  longest_entry_ms_ = std::max(longest_entry_ms_, now_ms() - began_ms);
  return "";
}

std::vector<TimedLane> Contest::time_tasks(const std::vector<Lane>& lanes,
                                           const Deadline& deadline) {
  constexpr double kTurnMs = 40;
  std::vector<std::vector<TaskRun>> runs(lanes.size());
  for (int round = 0; round == 0 || (round < kMostRounds && !deadline.passed()); ++round) {
    cool_down(deadline.share(0.1), progress_);
    for (int i = 0; i < isize(lanes); ++i) {
      wait_until_idle();
      measure_turn(*contestants_.at(find({{lanes[i]}})).pipeline, frames_, {2, kTurnMs}, &runs[i]);
    }
  }
  std::vector<TimedLane> timed;
  timed.reserve(lanes.size());
  for (int i = 0; i < isize(lanes); ++i) timed.push_back(with_measured_times(lanes[i], runs[i]));
  return timed;
}

void Contest::take_turn(Contestant& contestant, double turn_ms, const Deadline& deadline) {
  cool_down(deadline.share(0.1), progress_);
  wait_until_idle();
  if (contestant.pipeline) {
    contestant.turns.push_back(measure_turn(*contestant.pipeline, frames_, {1, turn_ms}));
    return;
  }
  const auto run = [&](const Frame& frame) { run_whole(*contestant.uncut, model_, frame); };
  contestant.turns.push_back(measure_turn(run, frames_, {1, turn_ms}));
}

std::vector<Contest::Contestant*> Contest::leaders() {
  const std::vector<Prediction> figures = figures_of(results());
  const FrontEnds best = front_ends(figures);
  std::vector<Contestant*> close;
  for (int i = 0; i < isize(contestants_); ++i) {
    if (figures[i].latency_ms <= figures[best.latency].latency_ms * (1 + kCloseRace) ||
        figures[i].fps * (1 + kCloseRace) >= figures[best.throughput].fps) {
      close.push_back(&contestants_[i]);
    }
  }
  return close;
}

void Contest::measure(const Deadline& deadline) {
  if (contestants_.empty()) return;
  std::vector<Contestant*> racing;
  racing.reserve(contestants_.size());
  for (Contestant& contestant : contestants_) racing.push_back(&contestant);
  const double turn_ms =
      std::min(kLongestTurnMs, deadline.remaining_ms() / (kMostRounds * isize(racing)));
  progress_("measuring {} in turn", counted(isize(racing), "contender"));
  const Deadline for_all = deadline.share(0.3);
  for (int round = 0; round < kMostRounds; ++round) {
    if (round >= kRoundsOfAll || (round > 0 && for_all.passed())) racing = leaders();
    double round_ms = 0;
    for (const Contestant* contestant : racing) round_ms += contestant->turn_ms;
    if (round_ms > deadline.remaining_ms()) break;
    for (int i = 0; i < isize(racing); ++i) {
      Contestant& contestant = *racing[(i + round) % racing.size()];
      const double began_ms = now_ms();
      take_turn(contestant, turn_ms, deadline);
      contestant.turn_ms = now_ms() - began_ms;
    }
  }
}

std::vector<Entry> Contest::results() const {
  std::vector<Entry> entries;
  for (const Contestant& contestant : contestants_) {
    if (!contestant.turns.empty())
      entries.emplace_back(contestant.entry).measured = summarise(contestant.turns);
  }
  return entries;
}

}  // namespace parapipe
