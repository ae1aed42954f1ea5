// Who takes a trial in each round of the benchmark.
//
// A round must be short, or the machine's speed changes within it. Loading a large plan takes
// seconds, so a round has only the candidates that are loaded. One that has to wait for memory gets
// a heat: it is loaded beside the leader of its race, and both stay for several rounds.
#include "base/text.h"
#include "tuner/benchmark.h"
#include "tuner/budget.h"

namespace parapipe {
namespace {

/// While time allows, every candidate has so many rounds, which is enough for a spread.
constexpr int kRoundsOfAll = Measurement::kTrialsForSpread;

/// A race goes on for at least the first of these even if it is decided, and a tie ends at the
/// second.
constexpr int kFewestRounds = 10;
constexpr int kMostRounds = 100;

}  // namespace

bool Benchmark::Standings::is_decided() const {
  const auto is_in_a_race = [&](const Candidate* candidate) {
    return std::ranges::any_of(races, [&](const Field& race) { return contains(race, candidate); });
  };
  return std::ranges::all_of(races, [](const Field& race) { return race.size() <= 1; }) &&
         std::ranges::all_of(racing, is_in_a_race);
}

Benchmark::Candidate* Benchmark::Standings::rival_of(const Candidate* candidate) const {
  for (const Field& race : races) {
    if (race.size() > 1 && contains(race, candidate)) return race[race[0] == candidate ? 1 : 0];
  }
  const Field& for_latency = races.front();
  return for_latency.empty() || for_latency[0] == candidate ? nullptr : for_latency[0];
}

bool Benchmark::Heat::is_over(int round, const Field& racing) const {
  const auto is_racing = [&](const Candidate* one) { return contains(racing, one); };
  return (round >= end_round && end.passed()) || std::ranges::none_of(newcomers, is_racing);
}

/// Every candidate needs a trial, and the engine's defaults need several, since the user compares
/// the plans with them. Once the machine is quiet, trials that were disturbed are repeated.
bool Benchmark::is_owed_a_trial(const Candidate& candidate) const {
  const int trials = log_.trial_count(candidate.number);
  if (trials <= (candidate.entry.plan ? 0 : kRoundsOfAll)) return true;
  return !log_.is_disturbed_now() &&
         log_.undisturbed_count(candidate.number) < std::min(trials, kRoundsOfAll);
}

Benchmark::Standings Benchmark::standings(const Limits& limits) {
  // A plan that misses a limit by less than this may yet turn out to meet it.
  constexpr double kNearMiss = 0.1;

  // The engine's defaults are only for comparison.
  Scores eligible = scores();
  std::vector<double> excesses;
  for (const Candidate& candidate : candidates_) {
    ScoredPlan entry = candidate.entry;
    const std::vector<Trial> trials = log_.counted(candidate.number);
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

  Standings standings;
  for (const auto* race : {&eligible.latencies_ms, &eligible.periods_ms}) {
    Field& field = standings.races.emplace_back();
    for (const int i : contenders(*race)) {
      field.push_back(&candidates_[i]);
      intern(racing, i);
    }
  }

  for (int i = 0; i < isize(candidates_); ++i) {
    if (candidates_[i].lacks_memory) continue;
    if (contains(racing, i) || is_owed_a_trial(candidates_[i])) {
      standings.racing.push_back(&candidates_[i]);
    }
  }
  return standings;
}

/// Takes out the candidate that is furthest from both the best latency and the best frame rate, for
/// as long as there are `too_many`. A few always stay.
void Benchmark::keep_the_likeliest(Field& racing, const std::function<bool()>& too_many) const {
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

  // A plan that has had no trial is the closed loop's, and as likely as any.
  std::ranges::stable_sort(racing, {}, [&](const Candidate* candidate) {
    const auto own = figures.find(candidate);
    if (own == figures.end()) return candidate->entry.plan ? 1 : kInfinity;
    return std::min(own->second.latency_ms / least_ms, most_fps / own->second.fps);
  });
  while (racing.size() > kFewestKept && too_many()) racing.pop_back();
}

/// Loads the waiting candidate that has had the fewest trials, and its rival. The heat is empty if
/// none is waiting, or if there is no time for any.
Benchmark::Heat Benchmark::start_heat(const Field& racing, const Standings& standings,
                                      double trial_ms, const Deadline& deadline) {
  const auto trials_of = [&](const Candidate* one) { return log_.trial_count(one->number); };
  const auto ms_for_heat = [&](const Candidate* one) {
    return one == nullptr ? 0 : ms_for_turn(*one, trial_ms) + kRoundsOfAll * one->latency_ms;
  };
  Field waiting = racing;
  std::erase_if(waiting, [&](const Candidate* one) {
    return bench_.plans.is_loaded(one->entry.plan) ||
           ms_for_heat(one) + ms_for_heat(standings.rival_of(one)) > deadline.remaining_ms();
  });
  if (waiting.empty()) return {};

  // Those who have dropped out make room first.
  for (const Candidate& candidate : candidates_) {
    if (!contains(racing, &candidate)) bench_.plans.unload(candidate.entry.plan);
  }

  Heat heat{.challenger = std::ranges::min(waiting, {}, trials_of),
            .end_round = round_ + kRoundsOfAll};
  heat.rival = standings.rival_of(heat.challenger);
  const double began_ms = now_ms();
  if (heat.rival != nullptr) {
    load_and_warm(*heat.rival);
    bench_.plans.spare(heat.rival->entry.plan);
  }
  load_and_warm(*heat.challenger);
  for (Candidate* other : waiting) {
    const bool has_time = can_afford(ms_for_heat(other), deadline.share(0.1));
    if (has_time && bench_.plans.has_room_for(other->entry.plan)) load_and_warm(*other);
    if (other == heat.challenger || bench_.plans.is_loaded(other->entry.plan)) {
      heat.newcomers.push_back(other);
    }
  }

  // Measuring gets at least as much time as loading took.
  heat.end = deadline.within_ms(now_ms() - began_ms);
  return heat;
}

/// The heat's two are among them even if they do not fit together, and so take turns in memory.
Benchmark::Field Benchmark::those_at_hand(const Field& racing, const Heat& heat) {
  const bool has_challenger = contains(racing, heat.challenger);
  Field field;
  for (Candidate& candidate : candidates_) {
    const bool is_of_the_two = &candidate == heat.challenger || &candidate == heat.rival;
    const bool is_at_hand =
        contains(racing, &candidate) && bench_.plans.is_loaded(candidate.entry.plan);
    if (is_at_hand || (has_challenger && is_of_the_two)) field.push_back(&candidate);
  }
  return field;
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

  const auto round_ms = [&](const Field& field) {
    double total_ms = 0;
    for (const Candidate* candidate : field) total_ms += ms_for_turn(*candidate, trial_ms);
    return total_ms;
  };
  Field everyone;
  for (Candidate& candidate : candidates_) everyone.push_back(&candidate);
  const Deadline for_all = deadline.share(0.2);

  Heat heat;
  for (round_ = 0;; ++round_) {
    const Standings now = standings(limits);
    const auto has_had_enough = [&](const Candidate* one) {
      return log_.trial_count(one->number) >= kMostRounds;
    };
    if (std::ranges::all_of(now.racing, has_had_enough)) break;
    if (now.is_decided() && round_ >= kFewestRounds && !log_.is_disturbed_now()) break;

    const bool is_for_all = round_ < kRoundsOfAll && round_ms(everyone) <= for_all.remaining_ms();
    const Field& racing = is_for_all ? everyone : now.racing;
    if (heat.is_over(round_, racing)) heat = start_heat(racing, now, trial_ms, deadline);

    // If a round of them all would use up the time, those that were slowest so far are left out.
    constexpr int kRoundsWorthKeeping = 3;
    Field field = those_at_hand(racing, heat);
    const auto too_many = [&] {
      return kRoundsWorthKeeping * round_ms(field) > deadline.remaining_ms();
    };
    if (too_many()) keep_the_likeliest(field, too_many);
    if (field.empty() || round_ms(field) > deadline.remaining_ms()) break;

    // Running one candidate may unload another, which then waits for a heat.
    for (int i = 0; i < isize(field); ++i) {
      Candidate& candidate = *field[(i + round_) % field.size()];
      if (!contains(those_at_hand(racing, heat), &candidate)) continue;
      if (ms_for_turn(candidate, trial_ms) > deadline.remaining_ms()) continue;
      take_turn(candidate, trial_ms, deadline);
    }
  }
  round_ = kNone;
}

}  // namespace parapipe
