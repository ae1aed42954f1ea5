#include "planner/mappers/layer_switched.h"

#include "planner/partition.h"

namespace parapipe {
namespace {

std::vector<std::vector<int>> segments_of(const CostTable& table) {
  const auto run_alike = [&](int a, int b) {
    return std::ranges::equal(table.ms[a], table.ms[b],
                              [](double x, double y) { return std::isinf(x) == std::isinf(y); });
  };
  std::vector<std::vector<int>> segments;
  for (const Subgraph& subgraph : partition(table.dag)) {
    int previous = kNone;
    for (const int op : subgraph.operators()) {
      if (previous == kNone || !run_alike(previous, op)) segments.emplace_back();
      segments.back().push_back(previous = op);
    }
  }
  return segments;
}

}  // namespace

Schedule layer_switched(const CostTable& table) {
  const auto segments = segments_of(table);
  const std::vector<int> processors = indices(table.processor_count());
  const CostTable chain = project(table, segments, processors);
  // By segment and processor: the least time to have finished it there, and where the one before
  // ran.
  Grid<double> done_ms(isize(segments), isize(processors), kInfinity);
  Grid<int> came_from(isize(segments), isize(processors), 0);
  for (int s = 0; s < isize(segments); ++s) {
    const auto inputs = chain.dag.predecessors(s);
    const bool is_fed = !inputs.empty() && inputs.back().node == s - 1;
    for (const int p : processors) {
      for (const int q : processors) {
        double ms = chain.ms[s][p] + (s == 0 || p != q ? chain.processors[p].task_ms : 0);
        if (s > 0)
          ms += done_ms[s - 1][q] + (is_fed ? chain.delay_ms(q, p, inputs.back().bytes) : 0);
        if (ms < done_ms[s][p]) came_from[s][p] = q;
        done_ms[s][p] = std::min(done_ms[s][p], ms);
      }
    }
  }
  std::vector<int> chosen(segments.size());
  chosen.back() =
      std::ranges::min(processors, {}, [&](int p) { return done_ms[isize(segments) - 1][p]; });
  for (int s = isize(segments) - 1; s > 0; --s) chosen[s - 1] = came_from[s][chosen[s]];

  Schedule schedule;
  for (int s = 0; s < isize(segments); ++s) {
    if (s == 0 || chosen[s] != chosen[s - 1]) schedule.push_back({chosen[s], {}, 0});
    std::ranges::copy(segments[s], std::back_inserter(schedule.back().operators));
  }
  return schedule;
}

}  // namespace parapipe
