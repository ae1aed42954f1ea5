#include "schedule/cost_model.h"

#include <map>
#include <utility>

#include "formats/parts.h"
#include "schedule/copies.h"

namespace parapipe {

bool has_border_costs(const CostTable& table) {
  return std::ranges::any_of(table.processors, [](auto& p) { return p.border_ms_per_mb > 0; });
}

bool has_driver_costs(const CostTable& table) {
  return std::ranges::any_of(indices(table.processor_count()), [&](int p) {
    return table.drivers[p] != kNone && table.processors[p].driver_cost != DriverCost{};
  });
}

double result_mb(const Dag& dag, int op) {
  double bytes = 0;
  for (const Arc& arc : dag.successors(op)) bytes = std::max(bytes, arc.bytes);
  return bytes / kBytesPerMb;
}

double border_mb(const Dag& dag, const std::vector<int>& operators) {
  std::vector<int> members = operators;
  std::ranges::sort(members);
  const auto is_outside = [&](const Arc& arc) {
    return !std::ranges::binary_search(members, arc.node);
  };

  double total_mb = 0;
  std::map<int, double> read_bytes;  // by the operator that made them
  for (const int op : members) {
    if (std::ranges::any_of(dag.successors(op), is_outside)) total_mb += result_mb(dag, op);
    for (const Arc& arc : dag.predecessors(op)) {
      if (is_outside(arc)) read_bytes[arc.node] = std::max(read_bytes[arc.node], arc.bytes);
    }
  }
  for (const auto& [source, bytes] : read_bytes) total_mb += bytes / kBytesPerMb;
  return total_mb;
}

double task_duration_ms(const CostTable& table, const Task& task) {
  double ms = dispatch_ms(table, task.processor);
  for (const int op : task.operators) ms += operator_ms(table, op, task.processor);

  const double ms_per_mb = border_ms_per_mb(table, task.processor);
  return ms_per_mb > 0 ? ms + ms_per_mb * border_mb(table.dag, task.operators) : ms;
}

double uncut_duration_ms(const CostTable& table, int processor) {
  return task_duration_ms(table, uncut_lane(table.dag, processor).tasks.front());
}

double driver_ms(const CostTable& table, int processor, TaskWork work) {
  if (table.drivers[processor] == kNone) return 0;
  const DriverCost& cost = table.processors[processor].driver_cost;
  const double ms = cost.task_ms + cost.ms_per_mb * work.border_mb + cost.share * work.operators_ms;
  return std::min(ms, task_duration_ms(table, processor, work));
}

double driver_ms(const CostTable& table, const Task& task) {
  if (table.drivers[task.processor] == kNone) return 0;
  TaskWork work{.border_mb = border_mb(table.dag, task.operators)};
  for (const int op : task.operators) work.operators_ms += operator_ms(table, op, task.processor);
  return driver_ms(table, task.processor, work);
}

std::vector<double> driver_loads_ms(const CostTable& table, const Lane& lane) {
  std::vector<double> loads_ms(table.unit_count(), 0);
  for (const Task& task : lane.tasks) {
    const int driver = table.drivers[task.processor];
    if (driver != kNone) loads_ms[driver] += driver_ms(table, task);
  }
  return loads_ms;
}

std::vector<double> unit_loads_ms(const CostTable& table, const Lane& lane) {
  std::vector<double> loads_ms = driver_loads_ms(table, lane);
  for (const Task& task : lane.tasks) {
    const double ms = task_duration_ms(table, task);
    for (const int unit : table.units[task.processor]) loads_ms[unit] += ms;
  }
  return loads_ms;
}

double cpu_ms(const CostTable& table, const Lane& lane, const std::vector<double>& task_ms,
              double latency_ms) {
  std::vector<double> working_ms = driver_loads_ms(table, lane);
  std::vector<int> tasks_led(table.unit_count(), 0);
  for (int t = 0; t < isize(lane.tasks); ++t) {
    const std::vector<int>& units = table.units[lane.tasks[t].processor];
    for (const int unit : units) working_ms[unit] += task_ms[t];
    ++tasks_led[units.front()];
  }

  const UnitSet cores = cores_of(table);
  double total_ms = 0;
  for (int unit = 0; unit < table.unit_count(); ++unit) {
    if (!cores[unit]) continue;
    const double idle_ms = std::max(0.0, latency_ms - working_ms[unit]);
    total_ms += working_ms[unit] + std::min(idle_ms, tasks_led[unit] * kLongestSpinMs);
  }
  return total_ms;
}

int cores_used(const CostTable& table, const Lane& lane) {
  UnitSet used = units_of(lane, table);
  for (const int processor : processors_of(lane.tasks)) {
    if (table.drivers[processor] != kNone) used.set(table.drivers[processor]);
  }
  return static_cast<int>((used & cores_of(table)).count());
}

bool has_contention(const CostTable& table) {
  return std::ranges::any_of(table.processors,
                             [](auto& p) { return p.contention.sensitivity > 0; });
}

CostTable with_all_units_busy(CostTable table) {
  // Each unit counts with its part of the pressure of the most pressing processor that has it.
  std::vector<double> by_unit(table.unit_count(), 0);
  for (int p = 0; p < table.processor_count(); ++p) {
    for (const int unit : table.units[p]) {
      by_unit[unit] = std::max(by_unit[unit], pressure(table, p) / isize(table.units[p]));
    }
  }

  for (int p = 0; p < table.processor_count(); ++p) {
    double others = 0;
    for (int unit = 0; unit < table.unit_count(); ++unit) {
      if (!table.unit_sets[p][unit]) others += by_unit[unit];
    }
    const double factor = contention_factor(sensitivity(table, p), others);
    for (int op = 0; op < table.operator_count(); ++op) table.ms[op][p] *= factor;
    table.processors[p].contention = {};
  }
  return table;
}

Link mean_link(const CostTable& table) {
  const int count = table.processor_count();
  const int pairs = count * (count - 1);
  Link mean;
  for (int from = 0; from < count; ++from) {
    for (int to = 0; to < count; ++to) {
      if (from == to) continue;
      const Link link = link_between_tasks(table, from, to);
      mean.fixed_ms += link.fixed_ms / pairs;
      mean.ms_per_mb +=
          (link.ms_per_mb + border_ms_per_mb(table, from) + border_ms_per_mb(table, to)) / pairs;
    }
  }
  return mean;
}

bool joining_saves_time(const CostTable& table) {
  for (int p = 0; p < table.processor_count(); ++p) {
    if (joining_saves_time(table, p)) return true;
  }
  return false;
}

double active_mj(const CostTable& table, const std::vector<Task>& tasks) {
  std::vector<int> processor_of(table.operator_count());
  double mj = 0;
  for (const Task& task : tasks) {
    for (const int op : task.operators) {
      processor_of[op] = task.processor;
      mj += operator_mj(table, op, task.processor);
    }
  }

  for (const Edge& edge : table.dag.edges()) {
    const Link link = link_between_tasks(table, processor_of[edge.from], processor_of[edge.to]);
    mj += link.mj_per_mb * (edge.bytes / kBytesPerMb);
  }
  return mj;
}

void add_energy_at_rate(double fps, Prediction& figures) {
  if (fps == 0 || !figures.energy_mj) return;
  const double reached_fps = std::min(fps, figures.fps);
  const double idle_ms = 1000 / reached_fps - 1000 / figures.fps;
  figures.at_rate = {reached_fps, *figures.energy_mj + figures.idle_w * idle_ms};
}

double part_ms(const CostTable& table, int op, const Division& division, Span span, int processor) {
  const double whole_ms = operator_ms(table, op, processor);
  // A copy reads and writes each byte. A part only reads the shared bytes, so it takes half as
  // long.
  const double shared_ms = std::min(whole_ms, copy_ms(table, processor, division.shared_bytes) / 2);
  return shared_ms + (whole_ms - shared_ms) * fraction(span, division.size);
}

CostTable with_parts(const CostTable& table, const Lane& lane) {
  if (lane.splits.empty()) return table;

  GraphWithParts graph = graph_with_parts(table, lane.splits);
  const std::vector<double> bytes =
      table.copies_per_task ? bytes_copied_per_task(graph, lane.tasks) : bytes_copied_once(graph);
  CostTable larger(std::move(graph.scope));
  larger.idle_w = table.idle_w;
  larger.links = table.links;

  for (int p = 0; p < table.processor_count(); ++p) {
    // `index` is `op` or one of its parts. It draws the operator's power for as long as it runs.
    const auto set_costs = [&](int index, int op, double compute_ms) {
      if (!table.can_run(op, p)) return;
      const double whole_ms = operator_ms(table, op, p);
      const double ms = compute_ms + copy_ms(table, p, bytes[index]);
      larger.ms[index][p] = ms;
      larger.mj[index][p] = operator_mj(table, op, p) * (whole_ms > 0 ? ms / whole_ms : 1);
    };

    for (int op = 0; op < table.operator_count(); ++op) {
      set_costs(op, op, operator_ms(table, op, p));
    }
    int index = table.operator_count();
    for (const Split& split : lane.splits) {
      const Division& division = *table.divides[split.op].along(split.axis);
      for (const Part& part : split.parts) {
        set_costs(index++, split.op, part_ms(table, split.op, division, part.span, p));
      }
    }
  }
  return larger;
}

Timing time_one_frame(const CostTable& table, const std::vector<Task>& tasks,
                      const Surroundings* surroundings) {
  const std::vector<int> task_of = task_of_each_operator(tasks, table.operator_count());
  UnitTimes units(table);
  if (surroundings != nullptr) units.reset(surroundings->unit_release_ms);

  Timing timing{std::vector<Interval>(tasks.size())};
  for (int task = 0; task < isize(tasks); ++task) {
    const int processor = tasks[task].processor;
    double arrival_ms = 0;
    double tail_ms = 0;
    for (const int op : tasks[task].operators) {
      for (const Arc& arc : table.dag.predecessors(op)) {
        const int source = task_of[arc.node];
        if (source == task) continue;
        const double delay_ms = transfer_ms(table, tasks[source].processor, processor, arc);
        arrival_ms = std::max(arrival_ms, timing.tasks[source].end_ms + delay_ms);
      }
      if (surroundings != nullptr) {
        arrival_ms = std::max(arrival_ms, surroundings->release_ms[op][processor]);
        tail_ms = std::max(tail_ms, surroundings->tail_ms[op][processor]);
      }
    }

    const double duration_ms = task_duration_ms(table, tasks[task]);
    const Interval run = units.next_task(processor, arrival_ms, duration_ms);
    units.occupy(processor, run.end_ms);
    timing.tasks[task] = run;
    timing.latency_ms = std::max(timing.latency_ms, run.end_ms + tail_ms);
  }

  if (surroundings == nullptr) return timing;
  for (int unit = 0; unit < table.unit_count(); ++unit) {
    const double through_unit_ms = units.free_ms(unit) + surroundings->unit_tail_ms[unit];
    timing.latency_ms = std::max(timing.latency_ms, through_unit_ms);
  }
  return timing;
}

// This is time_one_frame() with time running backwards: the last task goes first, and each waits
// for its readers. The time at which a task then ends is its remaining path.
std::vector<double> remaining_path_ms(const CostTable& table, const std::vector<Task>& tasks) {
  const std::vector<int> task_of = task_of_each_operator(tasks, table.operator_count());
  UnitTimes units(table);

  std::vector<double> remaining_ms(tasks.size());
  for (int task = isize(tasks) - 1; task >= 0; --task) {
    const int processor = tasks[task].processor;
    double after_ms = 0;
    for (const int op : tasks[task].operators) {
      for (const Arc& arc : table.dag.successors(op)) {
        const int reader = task_of[arc.node];
        if (reader == task) continue;
        const double delay_ms = transfer_ms(table, processor, tasks[reader].processor, arc);
        after_ms = std::max(after_ms, delay_ms + remaining_ms[reader]);
      }
    }

    const double duration_ms = task_duration_ms(table, tasks[task]);
    remaining_ms[task] = units.next_task(processor, after_ms, duration_ms).end_ms;
    units.occupy(processor, remaining_ms[task]);
  }
  return remaining_ms;
}

}  // namespace parapipe
