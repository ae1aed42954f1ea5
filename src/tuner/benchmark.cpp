#include "tuner/benchmark.h"

#include <chrono>
#include <ctime>
#include <thread>

#include "base/stats.h"
#include "base/text.h"
#include "platform/thermal.h"
#include "tuner/budget.h"
#include "tuner/correction.h"

namespace parapipe {
namespace {

/// While time allows, every candidate has so many rounds, which is enough for a spread.
constexpr int kRoundsOfAll = Measurement::kTrialsForSpread;

/// A race goes on for at least the first of these even if it is decided, and a tie ends at the
/// second.
constexpr int kFewestRounds = 10;
constexpr int kMostRounds = 100;
constexpr int kMostTimingRounds = 25;

/// Many short trials follow the machine's drift better than a few long ones. But each spends some
/// frames on filling and draining its lanes, so it should count as many.
constexpr double kShortestTrialMs = 30;
constexpr double kLongestTrialMs = 150;

constexpr double kFirstTrialMs = 40;

/// A trial in the steady state also fills and drains the lanes, which takes this many latencies.
constexpr double kLatenciesOfATrial = 4;

/// A frame that is this slow takes as long alone as it does in the steady state.
constexpr double kSlowFrameMs = 200;

bool takes_one_frame_in_each_lane(const Plan& plan) {
  return std::ranges::all_of(plan.lanes, [](auto& lane) { return lane.frames_in_flight == 1; });
}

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

Benchmark::Benchmark(const Workbench& bench, const PlanScope& scope, const Reference& reference)
    : bench_(bench), scope_(scope), reference_(reference) {}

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

void Benchmark::withdraw(const Plan& plan) {
  bench_.plans.unload(entered_as(plan));
  candidates_.erase(candidates_.begin() + find(plan));
}

std::string Benchmark::enter(ScoredPlan entry) {
  if (const int known = entry.plan ? find(*entry.plan) : kNone; known != kNone) {
    if (!entry.baseline.empty()) candidates_[known].entry.baseline = entry.baseline;
    return "";
  }

  bench_.progress("preparing {}", entry.name);
  double latency_ms = bench_.plans.footprint().frame_ms;
  std::optional<double> error;
  if (entry.plan) {
    latency_ms = entry.plan->predicted.latency_ms;
    std::string problem;
    try {
      const Verdict verdict = reference_.check(bench_.plans.load(scope_, *entry.plan));
      problem = verdict.problem;
      error = verdict.relative_error;
    } catch (const InputError& refusal) {
      problem = refusal.what();  // a backend may refuse a task although it takes each operator
    } catch (const OutOfMemory& lack) {
      problem = lack.what();
    }
    if (!problem.empty()) {
      bench_.plans.unload(entry.plan);
      return problem;
    }
  }
  candidates_.push_back({std::move(entry), entered_count_++, latency_ms, error});
  return "";
}

std::string Benchmark::enter_and_try(const ScoredPlan& entry, const Deadline& deadline) {
  const int count_before = isize(candidates_);
  std::string problem = enter(entry);
  if (isize(candidates_) > count_before) {
    run_trial(candidates_.back(), std::min(kFirstTrialMs, deadline.remaining_ms()), deadline);
  }
  return problem;
}

double Benchmark::ms_to_enter(const Plan& plan) const {
  if (has(plan)) return 0;
  const Prediction& predicted = plan.predicted;
  const double check_ms =
      std::max(2 * predicted.latency_ms, 1000 * isize(bench_.frames) / predicted.fps);
  return bench_.plans.ms_to_load(plan) + check_ms + kLatenciesOfATrial * predicted.latency_ms;
}

std::vector<TimedLane> Benchmark::time_tasks(const std::vector<Lane>& lanes,
                                             const Deadline& deadline) {
  constexpr double kTrialMs = 40;
  std::vector<std::vector<TaskRun>> runs(lanes.size());
  double round_ms = 0;
  for (int round = 0;
       round == 0 || (round < kMostTimingRounds && round_ms < deadline.remaining_ms()); ++round) {
    const double began_ms = now_ms();
    cool_down(deadline.share(0.1), bench_.progress);

    // Every other round goes backwards, so that it starts with a lane that is still loaded.
    for (int turn = 0; turn < isize(lanes); ++turn) {
      const int i = round % 2 == 0 ? isize(lanes) - 1 - turn : turn;
      Pipeline& pipeline = bench_.plans.load(scope_, entered_as({{lanes[i]}}));
      wait_until_idle();
      measure_trial(pipeline, bench_.frames, {2, kTrialMs}, &runs[i]);
    }
    round_ms = now_ms() - began_ms;
  }
  std::vector<TimedLane> timed;
  timed.reserve(lanes.size());
  for (int i = 0; i < isize(lanes); ++i) timed.push_back(with_measured_times(lanes[i], runs[i]));
  return timed;
}

double Benchmark::ms_to_time(const std::vector<Lane>& lanes) const {
  double total_ms = 0;
  for (const Lane& lane : lanes) {
    const Candidate& candidate = candidates_.at(find({{lane}}));
    total_ms += bench_.plans.ms_to_load(candidate.entry.plan) +
                (kLatenciesOfATrial + 1) * candidate.latency_ms;
  }
  return total_ms;
}

void Benchmark::run_trial(Candidate& candidate, double trial_ms, const Deadline& deadline) {
  const std::optional<Plan>& plan = candidate.entry.plan;
  const bool is_warm = bench_.plans.is_loaded(plan);
  Pipeline* pipeline = plan ? &bench_.plans.load(scope_, *plan) : nullptr;
  const FrameFunction run_defaults = plan ? nullptr : bench_.plans.load_defaults();
  cool_down(deadline.share(0.1), bench_.progress);
  wait_until_idle();

  // Lanes that each run a single frame do not compete until the end, as they would in the steady
  // state. So that shortcut is taken for several lanes only if time is short.
  constexpr double kTrialsLeftInAHurry = 5;
  const bool is_hurried =
      kTrialsLeftInAHurry * kLatenciesOfATrial * candidate.latency_ms > deadline.remaining_ms();
  const bool is_one_frame_enough = plan && is_warm && candidate.latency_ms > kSlowFrameMs &&
                                   takes_one_frame_in_each_lane(*plan) &&
                                   (plan->lanes.size() == 1 || is_hurried);

  Trial trial;
  Interference lost;
  if (plan) {
    lost = bench_.watch.during([&] {
      const Frame& frame = bench_.frames[log_.trial_count(candidate.number) % bench_.frames.size()];
      trial = is_one_frame_enough ? measure_one_frame(*pipeline, frame)
                                  : measure_trial(*pipeline, bench_.frames, {1, trial_ms});
    });
  } else {
    // The defaults may use other cores than ours, and more than a cgroup allows. The counters would
    // mislead, so this trial is judged with its neighbours.
    trial = measure_trial(run_defaults, bench_.frames, {1, trial_ms});
  }
  candidate.latency_ms = median(trial.latencies_ms);
  log_.add(candidate.number, std::move(trial), lost, round_);
}

// A candidate that had to be loaded takes several trials, or loading would use up all the time.
void Benchmark::take_turn(Candidate& candidate, double trial_ms, const Deadline& deadline) {
  const double load_ms = bench_.plans.ms_to_load(candidate.entry.plan);
  const Deadline turn = deadline.within_ms(3 * load_ms);
  trial_ms = std::max(trial_ms, std::min(kLongestTrialMs, load_ms / Measurement::kTrialsForSpread));
  try {
    run_trial(candidate, trial_ms, deadline);
    for (int trials = 1; trials < Measurement::kTrialsForSpread; ++trials) {
      if (ms_for_turn(candidate, trial_ms) > turn.remaining_ms()) break;
      run_trial(candidate, trial_ms, deadline);
    }
  } catch (const OutOfMemory& error) {
    // Another program has taken the memory since it was entered. Its trials so far still count.
    bench_.progress("warning: {} misses a trial: {}", candidate.entry.name, error.what());
  }
}

double Benchmark::ms_for_turn(const Candidate& candidate, double trial_ms) const {
  const std::optional<Plan>& plan = candidate.entry.plan;
  const bool is_one_slow_lane = plan && bench_.plans.is_loaded(plan) && plan->lanes.size() == 1 &&
                                takes_one_frame_in_each_lane(*plan) &&
                                candidate.latency_ms > kSlowFrameMs;
  if (is_one_slow_lane) return candidate.latency_ms;
  return bench_.plans.ms_to_load(plan) + trial_ms + kLatenciesOfATrial * candidate.latency_ms;
}

Benchmark::Scores Benchmark::scores() const {
  Scores scores;
  for (const Candidate& candidate : candidates_) {
    RoundScores& latencies_ms = scores.latencies_ms.emplace_back();
    RoundScores& periods_ms = scores.periods_ms.emplace_back();
    for (const auto& [round, trials] : log_.counted_by_round(candidate.number)) {
      const Measurement measured = summarise(trials);

      // First trials were taken at different times, and share no round.
      const int own_round = round == kNone ? kNone - 1 - candidate.number : round;
      latencies_ms[own_round] = measured.latency_ms;
      periods_ms[own_round] = 1000 / measured.fps;
    }
  }
  return scores;
}

/// The contenders in any of the races. Once the machine is quiet, the candidates whose trials were
/// disturbed join them.
std::vector<Benchmark::Candidate*> Benchmark::still_racing(const Limits& limits, bool& is_decided) {
  // A plan that misses a limit by less than this may yet turn out to meet it.
  constexpr double kNearMiss = 0.1;

  // The engine's defaults are only for comparison.
  Scores eligible = scores();
  std::vector<double> excesses;
  for (int i = 0; i < isize(candidates_); ++i) {
    ScoredPlan entry = candidates_[i].entry;
    const std::vector<Trial> trials = log_.counted(candidates_[i].number);
    if (!trials.empty()) entry.measured = summarise(trials);
    excesses.push_back(entry.plan ? limits.excess(entry.figures()) : kInfinity);
  }
  const double least_excess = std::ranges::min(excesses);
  std::vector<int> racing;
  for (int i = 0; i < isize(candidates_); ++i) {
    if (excesses[i] <= least_excess) continue;
    eligible.latencies_ms[i] = eligible.periods_ms[i] = {};
    if (excesses[i] < kNearMiss && round_ < kFewestRounds) racing.push_back(i);
  }

  is_decided = true;
  for (const auto* race : {&eligible.latencies_ms, &eligible.periods_ms}) {
    const std::vector<int> left = contenders(*race);
    is_decided &= left.size() <= 1;
    for (const int i : left) intern(racing, i);
  }

  std::vector<Candidate*> chosen;
  for (int i = 0; i < isize(candidates_); ++i) {
    const int number = candidates_[i].number;
    const bool is_owed_a_trial =
        !log_.is_disturbed_now() &&
        log_.undisturbed_count(number) < std::min(log_.trial_count(number), kRoundsOfAll);
    if (contains(racing, i) || is_owed_a_trial) {
      chosen.push_back(&candidates_[i]);
    } else if (bench_.plans.evictions() > 0 && bench_.plans.is_loaded(candidates_[i].entry.plan)) {
      bench_.plans.unload(candidates_[i].entry.plan);  // the others can use its memory
    }
  }
  return chosen;
}

// Each round starts with another candidate, so that none always follows the same one. A round that
// would not end by the deadline is not begun, since that would favour those who come first in it.
void Benchmark::measure(const Deadline& deadline, const Limits& limits) {
  if (candidates_.empty()) return;
  constexpr int kRoundsOfAllThatFit = 15;
  const double least_latency_ms =
      std::ranges::min(candidates_, {}, &Candidate::latency_ms).latency_ms;
  const double trial_ms =
      std::min(std::clamp(kLatenciesOfATrial * least_latency_ms, kShortestTrialMs, kLongestTrialMs),
               deadline.remaining_ms() / (kRoundsOfAllThatFit * isize(candidates_)));
  bench_.progress("measuring {} in turn", counted(isize(candidates_), "candidate"));

  std::vector<Candidate*> racing;
  for (Candidate& candidate : candidates_) {
    racing.push_back(&candidate);
    if (log_.trial_count(candidate.number) > 0) continue;
    if (can_afford(ms_for_turn(candidate, trial_ms), deadline)) {
      take_turn(candidate, trial_ms, deadline);
    }
  }

  const auto round_ms = [&] {
    double total_ms = 0;
    for (const Candidate* candidate : racing) total_ms += ms_for_turn(*candidate, trial_ms);
    return total_ms;
  };
  const Deadline for_all = deadline.share(0.2);
  for (round_ = 0; round_ < kMostRounds; ++round_) {
    bool is_decided = false;
    if (round_ >= kRoundsOfAll || round_ms() > for_all.remaining_ms()) {
      racing = still_racing(limits, is_decided);
    }
    if (is_decided && round_ >= kFewestRounds && !log_.is_disturbed_now()) break;

    // If a round of them all would use up the time, those that were slowest so far are left out.
    constexpr int kRoundsWorthKeeping = 3;
    const auto too_many = [&] {
      return kRoundsWorthKeeping * round_ms() > deadline.remaining_ms();
    };
    if (too_many()) keep_the_likeliest(racing, too_many);
    if (round_ms() > deadline.remaining_ms()) break;

    // Loading one candidate may unload another, so a round can take longer than was foreseen.
    for (int i = 0; i < isize(racing); ++i) {
      Candidate& candidate = *racing[(i + round_) % racing.size()];
      if (ms_for_turn(candidate, trial_ms) > deadline.remaining_ms()) continue;
      take_turn(candidate, trial_ms, deadline);
    }
  }
  round_ = kNone;
}

/// Takes out the candidate that is furthest from both the best latency and the best frame rate, for
/// as long as there are `too_many`. A few always stay.
void Benchmark::keep_the_likeliest(std::vector<Candidate*>& racing,
                                   const std::function<bool()>& too_many) const {
  constexpr size_t kFewestKept = 4;
  std::map<const Candidate*, Measurement> figures;
  double least_ms = kInfinity;
  double most_fps = 0;
  for (const Candidate* candidate : racing) {
    const std::vector<Trial> trials = log_.counted(candidate->number);
    if (trials.empty() || !candidate->entry.plan) continue;
    const Measurement& measured = figures[candidate] = summarise(trials);
    least_ms = std::min(least_ms, measured.latency_ms);
    most_fps = std::max(most_fps, measured.fps);
  }

  std::ranges::stable_sort(racing, {}, [&](const Candidate* candidate) {
    const auto own = figures.find(candidate);
    if (own == figures.end()) return kInfinity;
    return std::min(own->second.latency_ms / least_ms, most_fps / own->second.fps);
  });
  while (racing.size() > kFewestKept && too_many()) racing.pop_back();
}

std::vector<ScoredPlan> Benchmark::results() const {
  const std::map<int, double> slowness = slowness_of_rounds(scores().latencies_ms);

  std::vector<ScoredPlan> entries;
  for (const Candidate& candidate : candidates_) {
    std::vector<Trial> as_run;
    std::vector<Trial> scaled;
    for (const auto& [round, trials] : log_.counted_by_round(candidate.number)) {
      const double factor = round == kNone ? 1 : slowness.at(round);
      for (const Trial& trial : trials) {
        as_run.push_back(trial);
        scaled.emplace_back(trial).fps *= factor;
        for (double& ms : scaled.back().latencies_ms) ms /= factor;
      }
    }
    if (scaled.empty()) continue;

    // The slow moments of the machine are just what a p99 is there to show.
    Measurement measured = summarise(scaled);
    measured.p99_ms = std::max(measured.p50_ms, summarise(as_run).p99_ms);
    measured.error = candidate.error;
    entries.emplace_back(candidate.entry).measured = measured;
  }
  return entries;
}

}  // namespace parapipe
