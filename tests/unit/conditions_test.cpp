// What tuning makes of a busy or drifting machine. All readings are made up.
#include "tuner/conditions.h"

#include <gtest/gtest.h>

#include "tuner/trial_log.h"

namespace parapipe {
namespace {

constexpr Interference kQuiet{.elapsed_ms = 400, .cpus = 2, .periods = 1, .other_programs_ms = 10};
constexpr Interference kBusy{.elapsed_ms = 400, .cpus = 2, .periods = 1, .other_programs_ms = 400};

TEST(Warnings, AQuietAndSteadyMachineGetsNone) {
  EXPECT_TRUE((Conditions{kQuiet, kQuiet, 10, 11.5}).warnings().empty());
  EXPECT_TRUE((Conditions{kQuiet, kQuiet, 0.02, 0.06}).warnings().empty());
  EXPECT_TRUE((Conditions{kQuiet, kQuiet, 10, /*late_ms=*/0}).warnings().empty());
}

TEST(Warnings, EachSaysWhatWasWrongAndWhen) {
  const auto only_warning = [](const Conditions& conditions) {
    EXPECT_EQ(conditions.warnings().size(), 1);
    return conditions.warnings().at(0);
  };
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "profiled (other programs took 1.0 cores)",
                      only_warning({kBusy, kQuiet}));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "busy while the plans were measured",
                      only_warning({kQuiet, kBusy}));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "10 ms at the start and 26 ms at the end",
                      only_warning({kQuiet, kQuiet, 10, 26}));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "drifted", only_warning({kQuiet, kQuiet, 26, 10}));
}

std::vector<double> counted_rates(const TrialLog& log, int candidate) {
  std::vector<double> rates;
  for (const Trial& trial : log.counted(candidate)) rates.push_back(trial.fps);
  return rates;
}

TEST(DisturbedTrials, AreLeftOutOnceEveryCandidateHasAnUndisturbedOne) {
  TrialLog log;
  log.add(0, {.fps = 50}, kBusy);
  log.add(1, {.fps = 40}, kBusy);
  log.add(0, {.fps = 100}, kQuiet);
  EXPECT_EQ(counted_rates(log, 0), (std::vector<double>{50, 100}));
  EXPECT_EQ(log.discarded_count(), 0);

  log.add(1, {.fps = 80}, kQuiet);
  EXPECT_EQ(counted_rates(log, 0), std::vector<double>{100});
  EXPECT_EQ(counted_rates(log, 1), std::vector<double>{80});
  EXPECT_EQ(log.discarded_count(), 2);
}

TEST(DisturbedTrials, StayIfTheQuietOnesAreTooFewToCompareBy) {
  TrialLog log;
  for (int trial = 0; trial < 10; ++trial)
    log.add(trial % 2, {.fps = 50}, trial < 2 ? kQuiet : kBusy);
  EXPECT_EQ(log.discarded_count(), 0);
}

TEST(DisturbedTrials, ShortOnesAreJudgedTogether) {
  const Interference brief{.elapsed_ms = 20, .cpus = 2, .periods = 1, .other_programs_ms = 20};
  ASSERT_FALSE(brief.is_disturbing());

  TrialLog log;
  log.add(0, {.fps = 100}, kQuiet);
  for (int trial = 0; trial < 20; ++trial) log.add(0, {.fps = 50}, brief);
  EXPECT_TRUE(log.is_disturbed_now());
  EXPECT_EQ(counted_rates(log, 0), std::vector<double>{100});
}

}  // namespace
}  // namespace parapipe
