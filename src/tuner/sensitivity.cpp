#include "tuner/sensitivity.h"

#include <cmath>
#include <span>

namespace parapipe {
namespace {

/// Each takes two measurements.
constexpr int kMostHalvings = 16;

/// A run whose error is less than this share of what is allowed is not looked into.
constexpr double kHarmlessShare = 0.4;

/// Neighbouring operators, and the error with only them in half precision.
struct OperatorRun {
  std::span<const int> operators;
  double error;
};

std::vector<OperatorRun> halve_worst_runs(const SensitivityProblem& problem, OperatorRun all,
                                          const Deadline& deadline) {
  std::vector<OperatorRun> runs = {all};
  for (int halvings = 0; halvings < kMostHalvings && !deadline.passed(); ++halvings) {
    const auto error_to_divide = [](const OperatorRun& run) {
      return run.operators.size() > 1 ? run.error : 0;
    };
    const auto worst = std::ranges::max_element(runs, {}, error_to_divide);
    if (error_to_divide(*worst) <= kHarmlessShare * problem.allowed_error) break;

    const std::span<const int> whole = worst->operators;
    runs.erase(worst);
    for (const auto half : {whole.first(whole.size() / 2), whole.subspan(whole.size() / 2)}) {
      runs.push_back({half, problem.error_with({half.begin(), half.end()})});
    }
  }
  return runs;
}

// A small saving may be measured as none. Each operator therefore counts with a little of the mean
// saving, or a harmless run that seems to save nothing would look worse than the real cause.
double harm_for_each_ms(const SensitivityProblem& problem, const OperatorRun& run) {
  constexpr double kLeastShareOfMean = 0.1;
  double all_ms = 1e-9;
  for (const int op : problem.operators) all_ms += std::max(0.0, problem.saved_ms[op]);
  const double least_ms = kLeastShareOfMean * all_ms / std::ssize(problem.operators);

  double saved_ms = 0;
  for (const int op : run.operators) saved_ms += std::max(least_ms, problem.saved_ms[op]);
  return run.error * run.error / saved_ms;
}

}  // namespace

std::vector<int> find_sensitive_operators(const SensitivityProblem& problem,
                                          const Deadline& deadline) {
  const OperatorRun all{problem.operators, problem.error_with(problem.operators)};
  if (all.error <= problem.allowed_error) return {};

  // The least harmful come first, so the runs that stay in half precision are those at the front.
  std::vector<OperatorRun> runs = halve_worst_runs(problem, all, deadline.share(0.7));
  std::ranges::sort(runs, {},
                    [&](const OperatorRun& run) { return harm_for_each_ms(problem, run); });

  std::vector<int> sensitive;
  while (!runs.empty()) {
    std::ranges::copy(runs.back().operators, std::back_inserter(sensitive));
    runs.pop_back();

    double expected_error = 0;
    std::vector<int> in_half;
    for (const OperatorRun& run : runs) {
      expected_error = std::hypot(expected_error, run.error);
      std::ranges::copy(run.operators, std::back_inserter(in_half));
    }
    const bool is_worth_trying = !runs.empty() && expected_error <= problem.allowed_error;
    if (is_worth_trying && problem.error_with(in_half) <= problem.allowed_error) break;
  }
  std::ranges::sort(sensitive);
  return sensitive;
}

}  // namespace parapipe
