#include "planner/front.h"

#include <cmath>
#include <tuple>

#include "base/stats.h"

namespace parapipe {
namespace {

/// In ratios, so that no objective's unit matters.
double distance(const Prediction& a, const Prediction& b) {
  const auto apart = [](double x, double y) {
    return x == y ? 0 : std::abs(x - y) / std::max(x, y);
  };
  return std::hypot(apart(a.latency_ms, b.latency_ms), apart(a.fps, b.fps),
                    apart(energy_to_compare(a), energy_to_compare(b)));
}

}  // namespace

double energy_to_compare(const Prediction& point) {
  return point.at_rate ? point.at_rate->energy_mj : point.energy_mj.value_or(kInfinity);
}

std::vector<int> pareto_front(const std::vector<Prediction>& points, double margin) {
  // Sorted by latency, then frame rate, then energy, a point can only be beaten by an earlier one.
  // The keys are rounded, so that an error in the last digit of a latency does not decide the
  // order.
  constexpr int kDigits = 10;
  std::vector<std::tuple<double, double, double>> keys;
  keys.reserve(points.size());
  for (const Prediction& point : points) {
    keys.emplace_back(rounded(point.latency_ms, kDigits), -rounded(point.fps, kDigits),
                      rounded(energy_to_compare(point), kDigits));
  }
  std::vector<int> order = indices(isize(points));
  std::ranges::stable_sort(order, {}, [&](int i) { return keys[i]; });

  const double slack = 1 + std::max(margin, 1e-9);
  std::vector<int> front;
  for (const int i : order) {
    const auto makes_it_needless = [&](int kept) {
      return points[kept].fps * slack >= points[i].fps &&
             energy_to_compare(points[kept]) <= energy_to_compare(points[i]) * slack;
    };
    if (std::ranges::none_of(front, makes_it_needless)) front.push_back(i);
  }
  return front;
}

FrontEnds front_ends(const std::vector<Prediction>& points) {
  const auto least = [&](auto objective) {
    return static_cast<int>(std::ranges::min_element(points, {}, objective) - points.begin());
  };
  const int frugal = least(energy_to_compare);
  return {least(&Prediction::latency_ms), least([](const Prediction& p) { return -p.fps; }),
          points[frugal].energy_mj ? frugal : kNone};
}

std::vector<int> most_different(const std::vector<Prediction>& points, int most) {
  if (points.empty()) return {};

  std::vector<int> kept;
  std::vector<double> nearest(points.size(), kInfinity);  // to a kept point; -1 once kept
  const auto keep = [&](int chosen) {
    if (chosen == kNone || contains(kept, chosen)) return;
    kept.push_back(chosen);
    for (int i = 0; i < isize(points); ++i) {
      nearest[i] = i == chosen ? -1 : std::min(nearest[i], distance(points[i], points[chosen]));
    }
  };

  const FrontEnds ends = front_ends(points);
  for (const int end : {ends.latency, ends.throughput, ends.energy}) keep(end);
  while (isize(kept) < std::min(most, isize(points))) {
    keep(static_cast<int>(std::ranges::max_element(nearest) - nearest.begin()));
  }
  return kept;
}

std::vector<int> thin(const std::vector<Prediction>& points, int most) {
  std::vector<int> kept = most_different(points, most);
  std::ranges::sort(kept);
  return kept;
}

}  // namespace parapipe
