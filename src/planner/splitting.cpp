// A shortest path over the positions of the operators. A step is a band, or else the given lane's
// own way from one of its quiet moments to the next.
#include "planner/splitting.h"

#include <array>
#include <deque>
#include <ranges>

#include "planner/groups.h"
#include "planner/split_chains.h"

namespace parapipe {
namespace {

constexpr int kLongestBand = 64;

/// Whoever runs or reads a part must slice and join tensors, which not every engine does.
bool takes_parts(const Processor& processor) { return processor.takes_parts; }

/// Ways to fill the chip with processors that share no unit, each with the quickest first.
std::vector<std::vector<int>> crews(const CostTable& table) {
  std::vector<double> total_ms(table.processor_count(), 0);
  for (int op = 0; op < table.operator_count(); ++op) {
    for (int p = 0; p < isize(total_ms); ++p)
      total_ms[p] += table.can_run(op, p) ? table.ms[op][p] : 0;
  }
  std::vector<int> quickest_first = indices(table.processor_count());
  std::ranges::stable_sort(quickest_first, {}, [&](int p) { return total_ms[p]; });
  std::vector<std::vector<int>> found;
  for (const Groups& blocks : grains(table)) {
    std::vector<int> crew;
    UnitSet taken;
    for (const int p : quickest_first) {
      if (!takes_parts(table.processors[p]) || !contains(blocks, table.unit_sets[p]) ||
          (taken & table.unit_sets[p]).any())
        continue;
      crew.push_back(p);
      taken |= table.unit_sets[p];
    }
    if (crew.size() > 1) intern(found, crew);
  }
  return found;
}

struct Step {
  double ms = kInfinity;
  int from = 0;
  bool after_band = false;
  /// Null for a stretch of the given lane.
  const Bands* bands = nullptr;
};

}  // namespace

Lane with_splits(const CostTable& table, const TimedLane& timed, double eagerness,
                 const Deadline& deadline) {
  const auto can_read_parts = [&](const Task& task) {
    return takes_parts(table.processors[task.processor]);
  };
  if (table.divides.empty() || !std::ranges::all_of(timed.lane.tasks, can_read_parts))
    return timed.lane;
  std::deque<Bands> kinds;
  for (const std::vector<int>& crew : crews(table)) {
    for (const char* by : {"rows", "channels", "heads", "batch"})
      kinds.emplace_back(table, crew, by);
  }
  const std::vector<double> moments_ms = quiet_moments(table, timed);
  const int count = table.operator_count();
  // By position: the best way there with the results whole, and the best that ends in a band.
  std::vector<std::array<Step, 2>> best(count + 1);
  std::vector<double> join_ms(count + 1, 0);
  best[0][0].ms = 0;
  const auto offer = [&](int to, const Step& step) {
    Step& held = best[to][step.bands == nullptr ? 0 : 1];
    if (step.ms >= held.ms) return false;
    held = step;
    return true;
  };
  for (int at = 0; at < count; ++at) {
    const auto& [whole, banded] = best[at];
    if (!std::isnan(moments_ms[at])) {
      int next = at + 1;
      while (std::isnan(moments_ms[next])) ++next;
      const double ms = eagerness * (moments_ms[next] - moments_ms[at]);
      offer(next, {whole.ms + ms, at, false});
      offer(next, {banded.ms + join_ms[at] + ms, at, true});
    }
    const double start_ms = std::min(whole.ms, banded.ms);
    for (const Bands& bands : kinds) {
      const int last = start_ms == kInfinity ? at : std::min(count, at + kLongestBand);
      for (int end = at + 1; end <= last && bands.admits(end - 1) && !deadline.passed(); ++end) {
        const std::optional<Band> band = bands.balance(at, end);
        if (band && offer(end, {start_ms + band->ms(), at, banded.ms < whole.ms, &bands})) {
          join_ms[end] = band->join_ms;
        }
      }
    }
  }

  std::vector<std::pair<int, Step>> path;
  bool in_band = best[count][1].ms < best[count][0].ms;
  for (int at = count; at > 0; at = path.back().second.from) {
    const Step& step = best[at][in_band ? 1 : 0];
    in_band = step.after_band;
    if (step.bands == nullptr && !path.empty() && path.back().second.bands == nullptr) {
      path.back().second.from = step.from;
    } else {
      path.emplace_back(at, step);
    }
  }
  LaneBuilder lane(table);
  for (const auto& [end, step] : std::views::reverse(path)) {
    step.bands == nullptr ? lane.copy(timed.lane, step.from, end)
                          : step.bands->append(step.bands->balance(step.from, end).value(), lane);
  }
  return lane.finish();
}

}  // namespace parapipe
