#include "tuner/race.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "tuner/sensitivity.h"

namespace parapipe {
namespace {

/// A made-up machine whose speed drifts by far more than the candidates differ.
class DriftingMachine {
 public:
  explicit DriftingMachine(unsigned seed) : random_(seed) {}

  void next_round() { drift_ = 0.8 * drift_ + 0.15 * noise_(random_); }

  double trial_ms(double true_ms) {
    const double hiccup = std::bernoulli_distribution(0.05)(random_) ? 1.6 : 1;
    return true_ms * hiccup * std::exp(drift_ + 0.04 * noise_(random_));
  }

 private:
  std::mt19937 random_;
  std::normal_distribution<double> noise_;
  double drift_ = 0;
};

std::vector<RoundScores> race(const std::vector<double>& true_ms, unsigned seed) {
  DriftingMachine machine(seed);
  std::vector<RoundScores> scores(true_ms.size());
  std::vector<int> racing = indices(isize(true_ms));
  for (int round = 0; round < 100 && racing.size() > 1; ++round) {
    machine.next_round();
    for (const int i : racing) scores[i][round] = machine.trial_ms(true_ms[i]);
    racing = contenders(scores);
  }
  return scores;
}

TEST(Race, KeepsOneWithinThreePerCentOfTheBestAndSpendsLittleOnClearLosers) {
  const std::vector<double> true_ms = {20, 10.4, 10, 13, 10.1, 11, 10.6};
  for (unsigned seed = 0; seed < 50; ++seed) {
    const std::vector<RoundScores> scores = race(true_ms, seed);
    EXPECT_LE(true_ms[contenders(scores).front()], 10.3) << "seed " << seed;
    EXPECT_LE(scores[0].size(), 4) << "seed " << seed;
    EXPECT_GT(std::max(scores[2].size(), scores[4].size()), 2 * scores[0].size());
  }
}

TEST(Race, DoesNotFavourOneThatRanOnlyWhileTheMachineWasFast) {
  const RoundScores early = {{0, 12}, {1, 12}};
  const RoundScores throughout = {{0, 10}, {1, 10}, {2, 20}, {3, 20}, {4, 20}};
  EXPECT_EQ(contenders({early, throughout, {}}).front(), 1);

  const std::map<int, double> slowness = slowness_of_rounds({early, throughout});
  EXPECT_NEAR(slowness.at(0), 0.5, 0.01);
  EXPECT_NEAR(slowness.at(4), 1, 0.01);
}

TEST(Race, ComparesThoseThatNeverMetThroughOneThatBothHave) {
  // The second heat ran while the machine was twice as slow.
  const RoundScores in_both = {{0, 10}, {1, 10}, {2, 10}, {3, 20}, {4, 20}, {5, 20}};
  const RoundScores in_first = {{0, 11}, {1, 11}, {2, 11}};
  const RoundScores in_second = {{3, 16}, {4, 16}, {5, 16}};
  EXPECT_EQ(contenders({in_both, in_first, in_second}), std::vector{2});
}

TEST(Race, DropsOneThatRanAloneOnlyIfDriftCannotExplainItsTime) {
  const RoundScores leader = {{0, 10}, {1, 10}, {2, 10}, {3, 10}};
  const RoundScores beaten = {{0, 15}, {1, 15}, {2, 15}, {3, 15}};
  EXPECT_EQ(contenders({leader, beaten, {{-2, 13}}, {{-3, 20}}}), (std::vector{0, 2}));
}

/// A hundred operators whose errors are independent, and small except for these.
SensitivityProblem with_errors(const std::map<int, double>& large, int& measurements) {
  const auto error_with = [large, &measurements](const std::vector<int>& in_half) {
    ++measurements;
    double error = 0;
    for (const int op : in_half)
      error = std::hypot(error, large.contains(op) ? large.at(op) : 5e-4);
    return error;
  };
  return {indices(100), std::vector<double>(100, 1), error_with, 0.01};
}

TEST(Sensitivity, FindsTheFewOperatorsThatCauseTheErrorWithoutTryingEach) {
  int measurements = 0;
  EXPECT_EQ(find_sensitive_operators(with_errors({{7, 0.3}, {81, kInfinity}}, measurements), {}),
            (std::vector{7, 81}));
  EXPECT_LT(measurements, 40);

  measurements = 0;
  EXPECT_TRUE(find_sensitive_operators(with_errors({}, measurements), {}).empty());
  EXPECT_EQ(measurements, 1);
}

TEST(Sensitivity, DoesNotBlameHarmlessOperatorsThatSaveNoTime) {
  int measurements = 0;
  SensitivityProblem problem = with_errors({{7, 0.3}}, measurements);
  std::fill(problem.saved_ms.begin() + 50, problem.saved_ms.end(), 0);
  EXPECT_EQ(find_sensitive_operators(problem, {}), std::vector{7});
}

TEST(Sensitivity, KeepsAllExactIfThereIsNoTimeToLook) {
  int measurements = 0;
  EXPECT_EQ(find_sensitive_operators(with_errors({{7, 0.3}}, measurements), Deadline::in_ms(0)),
            indices(100));
}

}  // namespace
}  // namespace parapipe
