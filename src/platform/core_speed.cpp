#include "platform/core_speed.h"

#include <array>

#include "base/clock.h"
#include "base/stats.h"
#include "platform/cpus.h"

namespace parapipe {
namespace {

/// Runs multiply-adds for `for_ms`, and returns the number of batches done in each millisecond.
/// There are enough independent sums to keep a wide core busy, and the volatile factor stops the
/// compiler from removing the loop.
double arithmetic_rate(double for_ms) {
  std::array<float, 64> sums{};
  volatile float factor = 0.5F;
  const double start_ms = now_ms();
  double batches = 0;
  for (; now_ms() - start_ms < for_ms; ++batches) {
    const float scale = factor;
    for (int step = 0; step < 2048; ++step) {
      for (float& value : sums) value = value * scale + 1;
    }
    factor = sums[0] * sums[sums.size() - 1] / 8;  // the sums settle at 2, so this stays 0.5
  }
  return batches / (now_ms() - start_ms);
}

}  // namespace

// A short measurement is noisy, and a core that is wrongly taken for a slow one spoils every plan.
// So the cores are timed in rounds, and a difference is believed only if it lasts until the
// deadline. Cores that look alike are accepted after a few rounds.
//
// Disturbances can only slow a core down, so its speed is a high quantile of its samples. It is not
// the maximum, because a program that occupies the core may pause for one sample.
std::vector<double> measure_core_speeds(const std::vector<int>& cpus) {
  constexpr int kFewestRounds = 6;
  constexpr double kSpeedQuantile = 0.8;
  constexpr double kLongestMs = 1200;
  constexpr double kSampleMs = 10;
  constexpr double kAlikeRatio = 0.93;
  if (cpus.size() == 1) return {1};

  const Deadline deadline = Deadline::in_ms(kLongestMs);
  std::vector<double> rates(cpus.size(), 0);
  std::vector<std::vector<double>> samples(cpus.size());
  const auto are_alike = [&] {
    return std::ranges::min(rates) >= kAlikeRatio * std::ranges::max(rates);
  };
  for (int round = 0; round < kFewestRounds || (!are_alike() && !deadline.passed()); ++round) {
    for (int i = 0; i < isize(cpus); ++i) {
      run_pinned(cpus[i], [&] { samples[i].push_back(arithmetic_rate(kSampleMs)); });
      rates[i] = quantile(samples[i], kSpeedQuantile);
    }
  }

  const double fastest = std::ranges::max(rates);
  for (double& rate : rates) rate /= fastest;
  return rates;
}

}  // namespace parapipe
