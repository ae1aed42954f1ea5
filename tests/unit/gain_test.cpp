#include <gtest/gtest.h>

#include "tuner/result.h"

namespace parapipe {
namespace {

/// The defaults take 10 times `scale` ms, with a spread of 5% that halves with so many trials.
Gain gain_of(double latency, double fps, double scale = 1, int trials = 16, bool to_order = false) {
  const auto measured = [&](double ms, double frames) {
    return Measurement{
        .latency_ms = ms * scale, .fps = frames / scale, .spread = 0.1, .trials = trials};
  };
  const ScoredPlan ours{
      .plan = Plan{}, .measured = measured(latency, fps), .ends = {"latency", "throughput"}};
  return gain_over_defaults({ours}, {{.measured = measured(10, 100)}}, to_order).value();
}

TEST(Gain, IsClearOnlyBeyondTheNoise) {
  EXPECT_DOUBLE_EQ(gain_of(8, 125).latency.ratio, 1.25);
  EXPECT_DOUBLE_EQ(gain_of(8, 125).latency.noise, 0.05);
  EXPECT_TRUE(gain_of(9, 111).latency.is_gain());
  EXPECT_FALSE(gain_of(9, 111, 1, /*trials=*/2).latency.is_gain());
  EXPECT_FALSE(gain_of(9.7, 103).latency.is_gain());
  EXPECT_FALSE(gain_of(10.3, 97).latency.is_loss());
  EXPECT_TRUE(gain_of(11, 91).latency.is_loss());
}

TEST(Gain, HelpsASessionOnlyIfNoCallBecomesSlower) {
  EXPECT_TRUE(gain_of(8, 125).helps_a_session);
  EXPECT_TRUE(gain_of(9.7, 150).helps_a_session);
  EXPECT_FALSE(gain_of(9.7, 103).helps_a_session);
  EXPECT_FALSE(gain_of(11, 150).helps_a_session);
  EXPECT_FALSE(gain_of(5, 200, /*scale=*/0.01).helps_a_session);
  EXPECT_TRUE(gain_of(20, 50, 1, 16, /*to_order=*/true).helps_a_session);
}

}  // namespace
}  // namespace parapipe
