// Noise multiplies a time, so all the arithmetic here is on logarithms.
#include "tuner/race.h"

#include <cmath>
#include <optional>

#include "base/stats.h"

namespace parapipe {
namespace {

/// A lead of less than this is not worth more trials.
constexpr double kLeadWorthFinding = 0.01;

/// How many standard errors make a difference sure. It is high because it is tested in every round.
constexpr double kStandardErrors = 2.5;

/// A few rounds can agree by chance. So the scatter of a difference starts out at this, and that
/// guess counts for as much as so many rounds do.
constexpr double kUsualScatter = 0.1;
constexpr double kRoundsInThatGuess = 2;

/// Pulls in the highest and the lowest fifth, which a moment's disturbance may have caused.
std::vector<double> without_outliers(std::vector<double> samples) {
  constexpr double kOutliers = 0.2;
  const double least = quantile(samples, kOutliers);
  const double most = quantile(samples, 1 - kOutliers);
  for (double& sample : samples) sample = std::clamp(sample, least, most);
  return samples;
}

double typical(const std::vector<double>& samples) {
  return sum(without_outliers(samples)) / isize(samples);
}

/// The logarithm of the candidate's score in a round of usual speed.
double level_of(const RoundScores& scores, const std::map<int, double>& slowness) {
  std::vector<double> levels;
  for (const auto& [round, score] : scores) levels.push_back(std::log(score / slowness.at(round)));
  return typical(levels);
}

/// In how many rounds the candidate has met another.
int rounds_in_company(const RoundScores& own, const std::vector<RoundScores>& all) {
  const auto has_company = [&](const auto& entry) {
    return std::ranges::count_if(all, [&](auto& other) { return other.contains(entry.first); }) > 1;
  };
  return static_cast<int>(std::ranges::count_if(own, has_company));
}

/// The standard error of a level. One that was measured alone has all the machine's drift in it.
double error_of_level(int rounds_in_company) {
  constexpr double kUsualDrift = 0.15;
  return rounds_in_company == 0 ? kUsualDrift : kUsualScatter / std::sqrt(rounds_in_company);
}

bool could_lead(double deficit, double standard_error) {
  return deficit - kStandardErrors * standard_error < -kLeadWorthFinding;
}

/// By the rounds that both took part in. It is nothing if there are none.
std::optional<bool> could_beat(const RoundScores& candidate, const RoundScores& leader) {
  // Pulling in two fifths of the samples hides this much of their scatter.
  constexpr double kHiddenScatter = 1 / 0.6;

  std::vector<double> deficits;
  for (const auto& [round, score] : candidate) {
    if (leader.contains(round)) deficits.push_back(std::log(score / leader.at(round)));
  }
  if (deficits.empty()) return std::nullopt;

  const double deficit = typical(deficits);
  double squares = kRoundsInThatGuess * kUsualScatter * kUsualScatter;
  for (const double one : without_outliers(deficits)) {
    squares += std::pow(kHiddenScatter * (one - deficit), 2);
  }
  const double rounds = isize(deficits);
  return could_lead(deficit, std::sqrt(squares / (rounds - 1 + kRoundsInThatGuess) / rounds));
}

}  // namespace

// Each score is taken to be its candidate's level times its round's slowness. Estimating each of
// those from the other settles in a few passes.
std::map<int, double> slowness_of_rounds(const std::vector<RoundScores>& candidates) {
  constexpr int kPasses = 20;
  std::map<int, double> slowness;
  for (const RoundScores& scores : candidates) {
    for (const auto& [round, score] : scores) slowness[round] = 1;
  }
  if (slowness.empty()) return slowness;

  for (int pass = 0; pass < kPasses; ++pass) {
    std::map<int, std::vector<double>> excesses;
    for (const RoundScores& scores : candidates) {
      const double level = scores.empty() ? 0 : level_of(scores, slowness);
      for (const auto& [round, score] : scores) excesses[round].push_back(std::log(score) - level);
    }
    for (const auto& [round, of_round] : excesses) slowness[round] = std::exp(typical(of_round));
  }

  std::vector<double> factors;
  factors.reserve(slowness.size());
  for (const auto& [round, factor] : slowness) factors.push_back(factor);
  const double usual = median(factors);
  for (auto& [round, factor] : slowness) factor /= usual;
  return slowness;
}

std::vector<int> contenders(const std::vector<RoundScores>& candidates) {
  const std::map<int, double> slowness = slowness_of_rounds(candidates);
  std::multimap<double, int> by_level;
  for (int i = 0; i < isize(candidates); ++i) {
    if (!candidates[i].empty()) by_level.emplace(level_of(candidates[i], slowness), i);
  }

  if (by_level.empty()) return {};

  const auto error = [&](int i) {
    return error_of_level(rounds_in_company(candidates[i], candidates));
  };
  const auto [least_level, leader] = *by_level.begin();
  std::vector<int> left = {leader};
  for (const auto& [level, i] : by_level) {
    if (i == leader) continue;
    const bool by_levels = could_lead(level - least_level, std::hypot(error(i), error(leader)));
    if (could_beat(candidates[i], candidates[leader]).value_or(by_levels)) left.push_back(i);
  }
  return left;
}

}  // namespace parapipe
