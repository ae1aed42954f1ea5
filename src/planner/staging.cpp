#include "planner/staging.h"

#include "planner/partition.h"

namespace parapipe {

Stager::Stager(const CostTable& table, Mapper mapper, bool one_processor)
    : table_(table),
      mapper_(mapper),
      one_processor_(one_processor),
      order_(topological_order(table.dag)),
      every_cut_(indices(table.operator_count() + 1)) {
  const std::vector<bool> waists = find_cut_vertices(table.dag, order_);
  for (const int cut : every_cut_) {
    if (cut == 0 || cut == isize(order_) || waists[cut - 1]) waist_cuts_.push_back(cut);
  }
}

std::vector<int> Stager::processors_for(const UnitSet& group) const {
  if (!one_processor_) return processors_within(table_, group);
  std::vector<int> best;
  std::pair least(isize(order_), kInfinity);  // operators that it cannot run, then time
  for (int p = 0; p < table_.processor_count(); ++p) {
    if (table_.unit_sets[p] != group) continue;
    std::pair cost(0, 0.0);
    for (const int op : order_)
      table_.can_run(op, p) ? cost.second += table_.ms[op][p] : ++cost.first;
    if (cost < least) best = {p};
    least = std::min(least, cost);
  }
  return best;
}

// The group schedules all that it can run. The time from one waist to the next is then shared among
// the operators between them, so that any stretch has a time.
const Stager::Pace& Stager::pace(const UnitSet& group) {
  if (const auto known = paces_.find(group); known != paces_.end()) return known->second;
  const std::vector<int> processors = processors_for(group);
  const int size = isize(order_);
  Pace pace{std::vector<double>(size + 1, 0), std::vector<int>(size + 1, 0)};
  std::vector<double> least_ms(size, kInfinity);
  std::vector<int> runnable;
  for (int i = 0; i < size; ++i) {
    for (const int p : processors) least_ms[i] = std::min(least_ms[i], table_.ms[order_[i]][p]);
    const bool can_run = least_ms[i] < kInfinity;
    if (can_run) runnable.push_back(order_[i]);
    if (!can_run) least_ms[i] = 0;
    pace.impossible[i + 1] = pace.impossible[i] + (can_run ? 0 : 1);
  }
  std::partial_sum(least_ms.begin(), least_ms.end(), pace.elapsed_ms.begin() + 1);
  if (processors.size() > 1 && !runnable.empty()) {
    const CostTable part = project(table_, singly(runnable), processors);
    const Schedule schedule = map_quickly(part, mapper_);
    const Timing timing(part, schedule);
    std::vector<double> done_ms(table_.operator_count(), 0);
    for (int t = 0; t < isize(schedule); ++t) {
      double at_ms = timing.start_ms[t];
      for (const int op : schedule[t].operators)
        done_ms[runnable[op]] = at_ms += part.ms[op][schedule[t].processor];
    }
    const std::vector<double> serial_ms = pace.elapsed_ms;
    for (int w = 1; w < isize(waist_cuts_); ++w) {
      const int begin = waist_cuts_[w - 1];
      const int end = waist_cuts_[w];
      double span_ms = 0;
      for (int i = begin; i < end; ++i)
        span_ms = std::max(span_ms, done_ms[order_[i]] - pace.elapsed_ms[begin]);
      const double work_ms = serial_ms[end] - serial_ms[begin];
      // Where the group lacks operators the graph falls apart, and that schedule's times mislead.
      const double scale = work_ms > 0 && pace.impossible.back() == 0 ? span_ms / work_ms
                           : serial_ms.back() > 0 ? timing.latency_ms / serial_ms.back()
                                                  : 0;
      for (int i = begin; i < end; ++i)
        pace.elapsed_ms[i + 1] = pace.elapsed_ms[i] + scale * least_ms[i];
    }
  }
  return paces_[group] = std::move(pace);
}

std::vector<int> Stager::furthest_ends(const Groups& groups, const std::vector<int>& cuts,
                                       double period_ms) {
  std::vector<int> ends;
  auto from = cuts.begin();
  for (const UnitSet& group : groups) {
    const Pace& of = pace(group);
    const int begin = *from;
    from = std::partition_point(from, cuts.end(),
                                [&](int end) {
                                  return of.impossible[end] == of.impossible[begin] &&
                                         of.elapsed_ms[end] - of.elapsed_ms[begin] <= period_ms;
                                }) -
           1;
    ends.push_back(*from);
  }
  return ends;
}

std::optional<Staging> Stager::balance(const Groups& groups, bool at_waists) {
  constexpr int kHalvings = 40;
  const std::vector<int>& cuts = at_waists ? waist_cuts_ : every_cut_;
  const auto fits = [&](double period_ms) {
    return furthest_ends(groups, cuts, period_ms).back() == isize(order_);
  };
  double low_ms = 0;
  double high_ms = 0;
  for (const UnitSet& group : groups) high_ms = std::max(high_ms, pace(group).elapsed_ms.back());
  if (!fits(high_ms)) return std::nullopt;
  for (int i = 0; i < kHalvings; ++i) {
    const double middle_ms = (low_ms + high_ms) / 2;
    (fits(middle_ms) ? high_ms : low_ms) = middle_ms;
  }
  const std::vector<int> ends = furthest_ends(groups, cuts, high_ms);
  Staging staging{.period_ms = high_ms};
  for (int i = 0; i < isize(groups); ++i) {
    if (ends[i] == (i == 0 ? 0 : ends[i - 1])) continue;
    staging.groups.push_back(groups[i]);
    staging.ends.push_back(ends[i]);
  }
  return staging;
}

std::vector<Staging> Stager::neighbours(const Staging& staging) {
  std::vector<Staging> found;
  for (int i = 0; i + 1 < isize(staging.ends); ++i) {
    const int begin = i == 0 ? 0 : staging.ends[i - 1];
    const int end = staging.ends[i + 1];
    const std::vector<int>& first = pace(staging.groups[i]).impossible;
    const std::vector<int>& second = pace(staging.groups[i + 1]).impossible;
    for (const int step : {-1, 1, -2, 2, -4, 4, -8, 8, -16, 16}) {
      const int cut = staging.ends[i] + step;
      if (cut <= begin || cut >= end || first[cut] != first[begin] || second[end] != second[cut])
        continue;
      found.emplace_back(staging).ends[i] = cut;
    }
  }
  return found;
}

Lane Stager::build(const Staging& staging, const StageMapper& map) const {
  Lane lane{isize(staging.groups), {}};
  for (int stage = 0; stage < isize(staging.groups); ++stage) {
    std::vector<int> operators(order_.begin() + (stage == 0 ? 0 : staging.ends[stage - 1]),
                               order_.begin() + staging.ends[stage]);
    std::ranges::sort(operators);  // list schedulers break ties by the table's order
    const auto groups = singly(operators);
    const std::vector<int> processors = processors_for(staging.groups[stage]);
    for (Task& task : expand(map(project(table_, groups, processors)), groups, processors)) {
      task.stage = stage;
      lane.tasks.push_back(std::move(task));
    }
  }
  return lane;
}

}  // namespace parapipe
