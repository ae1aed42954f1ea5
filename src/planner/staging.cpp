#include "planner/staging.h"

#include <utility>

#include "planner/partition.h"
#include "schedule/cost_model.h"

namespace parapipe {

Stager::Stager(const CostTable& table, Mapper mapper, bool one_processor, SearchContext context)
    : table_(table),
      mapper_(mapper),
      one_processor_(one_processor),
      context_(std::move(context)),
      order_(topological_order(table.dag)),
      every_cut_(indices(table.operator_count() + 1)) {
  const std::vector<bool> is_cut_vertex = find_cut_vertices(table.dag, order_);
  for (const int cut : every_cut_) {
    if (cut == 0 || cut == isize(order_) || is_cut_vertex[cut - 1]) vertex_cuts_.push_back(cut);
  }
}

std::vector<int> Stager::processors_for(const UnitSet& group) const {
  if (!one_processor_) return processors_within(table_, group);

  // Of the processors that fill the group, take the one that runs most operators, then the
  // quickest.
  std::vector<int> best;
  std::pair least(isize(order_), kInfinity);
  for (int p = 0; p < table_.processor_count(); ++p) {
    if (table_.unit_sets[p] != group) continue;

    int unsupported = 0;
    double total_ms = 0;
    for (const int op : order_) {
      if (table_.can_run(op, p)) {
        total_ms += operator_ms(table_, op, p);
      } else {
        ++unsupported;
      }
    }
    if (const std::pair cost(unsupported, total_ms); cost < least) {
      least = cost;
      best = {p};
    }
  }
  return best;
}

// Balancing a pipeline needs the time of many possible stages, and mapping each of them would take
// too long. So each operator gets a time on the group once, and a stage's time is their sum. It is
// the operator's time on the group's quickest processor, scaled for the parallelism around it.
const Stager::PrefixSums& Stager::prefix_sums(const UnitSet& group) {
  if (const auto known = prefix_sums_.find(group); known != prefix_sums_.end()) {
    return known->second;
  }

  const std::vector<int> processors = processors_for(group);
  const int size = isize(order_);
  PrefixSums sums{std::vector<double>(size + 1, 0), std::vector<int>(size + 1, 0)};
  std::vector<double> own_ms(size, 0);
  for (int i = 0; i < size; ++i) {
    double least_ms = kInfinity;
    for (const int p : processors) least_ms = std::min(least_ms, operator_ms(table_, order_[i], p));

    const bool can_run = least_ms < kInfinity;
    own_ms[i] = can_run ? least_ms : 0;
    sums.ms[i + 1] = sums.ms[i] + own_ms[i];
    sums.unsupported[i + 1] = sums.unsupported[i] + (can_run ? 0 : 1);
  }

  // Without the time to map the whole graph on this group, the serial times have to do.
  const double mapping_ms =
      context_.price_ms(&WorkPrices::quick_mapping, graph_size(table_) * isize(processors));
  if (processors.size() > 1 && sums.ms.back() > 0 && context_.can_afford(mapping_ms)) {
    const std::vector<double> factors = speed_factors(processors, sums);
    for (int i = 0; i < size; ++i) sums.ms[i + 1] = sums.ms[i] + factors[i] * own_ms[i];
  }
  return prefix_sums_[group] = std::move(sums);
}

// For each position, the factor by which running side by side changes the serial time there. The
// group schedules all the operators that it can run. The factor between two cut vertices is then
// the time that this schedule takes between them, over their serial time.
std::vector<double> Stager::speed_factors(const std::vector<int>& processors,
                                          const PrefixSums& serial) const {
  const int size = isize(order_);
  std::vector<int> runnable;
  for (int i = 0; i < size; ++i) {
    if (serial.can_run(i, i + 1)) runnable.push_back(order_[i]);
  }
  const CostTable stage = project(table_, singly(runnable), processors);
  const Schedule schedule = map_quickly(stage, mapper_, context_);
  const Timing timing = time_one_frame(stage, schedule);

  // Where the group lacks operators the graph falls apart, and the schedule's times say nothing of
  // any one segment. All segments then have the factor of the whole.
  std::vector<double> factors(size, timing.latency_ms / serial.ms.back());
  if (!serial.can_run(0, size)) return factors;

  std::vector<double> done_ms(size);  // by position
  for (int t = 0; t < isize(schedule); ++t) {
    double at_ms = timing.tasks[t].start_ms;
    for (const int position : schedule[t].operators) {
      at_ms += operator_ms(stage, position, schedule[t].processor);
      done_ms[position] = at_ms;
    }
  }

  double began_ms = 0;
  for (int cut = 1; cut < isize(vertex_cuts_); ++cut) {
    const int begin = vertex_cuts_[cut - 1];
    const int end = vertex_cuts_[cut];
    const double serial_ms = serial.ms[end] - serial.ms[begin];
    if (serial_ms <= 0) continue;

    double ended_ms = began_ms;
    for (int i = begin; i < end; ++i) ended_ms = std::max(ended_ms, done_ms[i]);
    std::fill(factors.begin() + begin, factors.begin() + end, (ended_ms - began_ms) / serial_ms);
    began_ms = ended_ms;
  }
  return factors;
}

/// Where each stage ends if it takes as many operators as it can run within the period.
std::vector<int> Stager::furthest_ends(const Groups& groups, const std::vector<int>& cuts,
                                       double period_ms) {
  std::vector<int> ends;
  auto last_cut = cuts.begin();
  for (const UnitSet& group : groups) {
    const PrefixSums& sums = prefix_sums(group);
    const int begin = *last_cut;
    const auto fits = [&](int end) {
      return sums.can_run(begin, end) && sums.ms[end] - sums.ms[begin] <= period_ms;
    };
    last_cut = std::partition_point(last_cut, cuts.end(), fits) - 1;
    ends.push_back(*last_cut);
  }
  return ends;
}

// A bisection on the period: it is long enough if the last stage reaches the end of the graph.
std::optional<Staging> Stager::balance(const Groups& groups, Cuts cuts) {
  constexpr int kHalvings = 40;  // to about twelve digits
  context_.charge(&WorkPrices::cutting, isize(groups));
  const std::vector<int>& allowed = cuts == Cuts::kAnywhere ? every_cut_ : vertex_cuts_;
  const auto is_long_enough = [&](double period_ms) {
    return furthest_ends(groups, allowed, period_ms).back() == isize(order_);
  };

  double low_ms = 0;
  double high_ms = 0;
  for (const UnitSet& group : groups) high_ms = std::max(high_ms, prefix_sums(group).ms.back());
  if (!is_long_enough(high_ms)) return std::nullopt;

  for (int i = 0; i < kHalvings; ++i) {
    const double middle_ms = (low_ms + high_ms) / 2;
    if (is_long_enough(middle_ms)) {
      high_ms = middle_ms;
    } else {
      low_ms = middle_ms;
    }
  }

  const Staging with_empty_stages{groups, furthest_ends(groups, allowed, high_ms)};
  Staging staging{.period_ms = high_ms};
  for (int stage = 0; stage < isize(groups); ++stage) {
    const int end = with_empty_stages.ends[stage];
    if (end == with_empty_stages.begin_of(stage)) continue;
    staging.groups.push_back(groups[stage]);
    staging.ends.push_back(end);
  }
  return staging;
}

std::vector<Staging> Stager::neighbours(const Staging& staging) {
  std::vector<Staging> found;
  for (int stage = 0; stage + 1 < isize(staging.ends); ++stage) {
    const int begin = staging.begin_of(stage);
    const int end = staging.ends[stage + 1];
    const PrefixSums& first = prefix_sums(staging.groups[stage]);
    const PrefixSums& second = prefix_sums(staging.groups[stage + 1]);

    for (const int step : {-1, 1, -2, 2, -4, 4, -8, 8, -16, 16}) {
      const int cut = staging.ends[stage] + step;
      if (cut <= begin || cut >= end) continue;
      if (first.can_run(begin, cut) && second.can_run(cut, end)) {
        found.emplace_back(staging).ends[stage] = cut;
      }
    }
  }
  return found;
}

Lane Stager::build(const Staging& staging, const StageMapper& map) const {
  Lane lane{isize(staging.groups), {}};
  for (int stage = 0; stage < isize(staging.groups); ++stage) {
    std::vector<int> operators(order_.begin() + staging.begin_of(stage),
                               order_.begin() + staging.ends[stage]);
    std::ranges::sort(operators);  // list schedulers break ties by the table's order

    const auto groups = singly(operators);
    const std::vector<int> processors = processors_for(staging.groups[stage]);
    const Schedule schedule = map(project(table_, groups, processors));
    for (Task& task : expand(schedule, groups, processors)) {
      task.stage = stage;
      lane.tasks.push_back(std::move(task));
    }
  }
  return lane;
}

}  // namespace parapipe
