#include "map/polish.h"

#include "map/anneal.h"

namespace parapipe {
namespace {

constexpr int kLongestStretch = 48;
constexpr long long kFirstMovesPerOperator = 40;
constexpr long long kMostMovesPerOperator = 6000;
/// Annealing's results scatter, so one fruitless sweep at full length does not end it.
constexpr int kFruitlessSweeps = 8;
/// A sweep that gains less than this fraction counts as fruitless.
constexpr double kWorthwhileGain = 1e-4;

std::vector<Stretch> stretches_across_borders(int size, std::mt19937& random) {
  if (size <= kLongestStretch) return {{0, size}};
  const int length = kLongestStretch / 2 + static_cast<int>(random() % (kLongestStretch / 2));
  std::vector<Stretch> stretches;
  for (int begin = -static_cast<int>(random() % length); begin < size; begin += length) {
    stretches.push_back({std::max(begin, 0), std::min(begin + length, size)});
  }
  return stretches;
}

}  // namespace

void polish(const CostTable& table, Schedule& schedule, double ms_per_mj,
            const Deadline& deadline) {
  std::mt19937 random(0);
  const std::vector<Stretch> subgraphs = subgraph_stretches(table.dag, kLongestStretch);
  const bool is_small = table.operator_count() <= kLongestStretch;
  long long effort = kFirstMovesPerOperator;
  for (int sweep = 0, fruitless = 0; fruitless < kFruitlessSweeps; ++sweep) {
    const double began_ms = now_ms();
    const double cost_before = cost_ms(table, schedule, ms_per_mj);
    const bool by_subgraph = sweep % 2 == 0 && !is_small;
    for (const Stretch stretch :
         by_subgraph ? subgraphs : stretches_across_borders(table.operator_count(), random)) {
      if (deadline.passed()) return;
      const long long size = stretch.end - stretch.begin;
      const Annealing settings{size * std::min(effort, 30 * size * size), ms_per_mj, deadline};
      improve_stretch(table, schedule, stretch, ms_per_mj,
                      [&](const Window& window) { return anneal(window, settings, random); });
    }
    const bool gained = cost_ms(table, schedule, ms_per_mj) < cost_before * (1 - kWorthwhileGain);
    fruitless = gained || effort < kMostMovesPerOperator ? 0 : fruitless + 1;
    // A sweep that the deadline cuts short leaves the graph's end untouched.
    if (6 * (now_ms() - began_ms) < deadline.remaining_ms()) {
      effort = std::min(2 * effort, kMostMovesPerOperator);
    }
  }
}

}  // namespace parapipe
