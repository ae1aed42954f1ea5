#include "planner/mappers/polish.h"

#include "planner/mappers/anneal.h"
#include "planner/mappers/repeats.h"

namespace parapipe {
namespace {

constexpr int kLongestStretch = 48;
constexpr long long kFirstMovesPerOperator = 40;
constexpr long long kMostMovesPerOperator = 600;
constexpr double kHottest = 1;
constexpr double kCompactness = 0.1;
/// Results scatter, and many short runs find more than a few long ones.
constexpr int kFruitlessSweeps = 100;
/// A sweep that gains less than this fraction counts as fruitless.
constexpr double kWorthwhileGain = 1e-4;

int below(std::mt19937& random, int count) { return static_cast<int>(random() % count); }

/// The subgraphs with a little of their neighbours, or else stretches that ignore the borders.
std::vector<Stretch> choose_stretches(std::vector<Stretch> subgraphs, bool by_subgraph,
                                      std::mt19937& random) {
  constexpr int kMargin = 2;
  const int size = subgraphs.back().end;
  if (size <= kLongestStretch) return {{0, size}};
  std::vector<Stretch> stretches;
  if (by_subgraph) {
    stretches = std::move(subgraphs);
  } else {
    const int length = kLongestStretch / 4 + below(random, 3 * kLongestStretch / 4);
    for (int begin = -below(random, length); begin < size; begin += length)
      stretches.push_back({begin, begin + length});
  }
  for (Stretch& stretch : stretches) {
    stretch = {std::max(stretch.begin - below(random, kMargin), 0),
               std::min(stretch.end + below(random, kMargin), size)};
  }
  return stretches;
}

}  // namespace

void polish(const CostTable& table, Schedule& schedule, double ms_per_mj,
            const Deadline& deadline) {
  std::mt19937 random(0);
  const std::vector<Stretch> subgraphs = subgraph_stretches(table.dag, kLongestStretch);
  const Repeats repeats(table.dag);
  long long effort = kFirstMovesPerOperator;
  for (int sweep = 0, fruitless = 0; fruitless < kFruitlessSweeps; ++sweep) {
    const double began_ms = now_ms();
    const double cost_before = cost_ms(table, schedule, ms_per_mj);
    for (const Stretch stretch : choose_stretches(subgraphs, sweep % 3 != 2, random)) {
      if (deadline.passed()) return;
      const long long size = stretch.end - stretch.begin;
      // No one setting suits every graph, so they vary from one stretch to the next.
      const Annealing settings{size * std::min(effort, 5 * size * size),
                               kHottest / (1 << below(random, 3)),
                               below(random, 3) == 0 ? kCompactness : 0, ms_per_mj, deadline};
      improve_stretch(table, schedule, stretch, ms_per_mj,
                      [&](const Window& window) { return anneal(window, settings, random); });
    }
    repeats.share(table, schedule, ms_per_mj, deadline.within_ms(now_ms() - began_ms));
    const bool gained = cost_ms(table, schedule, ms_per_mj) < cost_before * (1 - kWorthwhileGain);
    fruitless = gained || effort < kMostMovesPerOperator ? 0 : fruitless + 1;
    // A sweep that the deadline cuts short leaves the graph's end untouched.
    if (6 * (now_ms() - began_ms) < deadline.remaining_ms()) {
      effort = std::min(2 * effort, kMostMovesPerOperator);
    }
  }
}

}  // namespace parapipe
