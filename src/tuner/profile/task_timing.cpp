#include "tuner/profile/task_timing.h"

#include "base/stats.h"
#include "base/text.h"
#include "runtime/measure.h"

namespace parapipe {
namespace {

constexpr int kFewestTasks = 8;

class DrivenProfiler {
 public:
  DrivenProfiler(const Model& model, Engine& engine, const CostTable& table, int processor,
                 int helper)
      : model_(model), engine_(engine), table_(table), processor_(processor), helper_(helper) {}

  /// Halves the operators until each run of them is taken, or is a single one that is not.
  void find_runs(const std::vector<int>& operators) {
    const std::string problem = engine_.why_not(operators, table_.processors[processor_]);
    if (problem.empty() || operators.size() == 1) {
      runs.push_back({problem.empty() ? processor_ : helper_, operators});
      if (!problem.empty()) first_problem = first_problem.empty() ? problem : first_problem;
      return;
    }
    const auto middle = operators.begin() + isize(operators) / 2;
    find_runs({operators.begin(), middle});
    find_runs({middle, operators.end()});
  }

  /// The runs, joined where they are neighbours, and cut to at most `longest` operators.
  Lane lane(int longest) const {
    Lane lane;
    for (const Task& run : runs) {
      for (const int op : run.operators) {
        if (lane.tasks.empty() || lane.tasks.back().processor != run.processor ||
            (run.processor == processor_ && isize(lane.tasks.back().operators) == longest)) {
          lane.tasks.push_back({run.processor});
        }
        lane.tasks.back().operators.push_back(op);
      }
    }
    return lane;
  }

  /// By task, the median of its times.
  std::vector<double> time(const Lane& lane, const Frame& frame, const Deadline& deadline) const {
    constexpr double kLongestMs = 500;
    Pipeline pipeline(model_, engine_, table_, {{lane}});
    std::vector<TaskRun> seen;
    measure_trial(pipeline, {frame}, {2, deadline.within_ms(kLongestMs).remaining_ms()}, &seen);
    std::vector<std::vector<double>> samples(lane.tasks.size());
    for (const TaskRun& run : seen) samples[run.task].push_back(run.end_ms - run.start_ms);
    std::vector<double> times_ms(samples.size());
    std::ranges::transform(samples, times_ms.begin(), median);
    return times_ms;
  }

  std::vector<Task> runs;
  std::string first_problem;

 private:
  const Model& model_;
  Engine& engine_;
  const CostTable& table_;
  int processor_;
  int helper_;
};

}  // namespace

DrivenCosts time_driven(const Model& model, Engine& engine, const CostTable& table, int processor,
                        int helper, const Frame& frame, const Deadline& deadline,
                        const Progress& progress) {
  constexpr double kTiny = 1e-9;
  const int count = table.operator_count();
  const Processor& described = table.processors[processor];
  DrivenProfiler profiler(model, engine, table, processor, helper);
  const std::vector<int> order = topological_order(table.dag);
  profiler.find_runs(order);
  DrivenCosts costs{std::vector<double>(count, kInfinity), profiler.lane(count)};
  int taken = 0;
  for (const Task& run : profiler.runs)
    taken += run.processor == processor ? isize(run.operators) : 0;
  if (taken < count) {
    progress("{} takes {} of {}; the first that it does not: {}", described.name, taken,
             counted(count, "operator"), profiler.first_problem);
  }
  if (taken == 0) return costs;

  const auto own_times = [&](const Lane& lane, const Deadline& share) {
    std::vector<double> times_ms = profiler.time(lane, frame, share);
    for (int t = 0; t < isize(times_ms); ++t)
      times_ms[t] *= lane.tasks[t].processor == processor ? 1 : 0;
    return times_ms;
  };
  const std::vector<double> whole_ms = own_times(costs.lane, deadline.share(0.4));
  const double began_ms = now_ms();
  engine.why_not({order.front()}, described);
  const double affordable = 0.4 * deadline.remaining_ms() / (now_ms() - began_ms + kTiny);
  const int tasks =
      static_cast<int>(std::min<double>(taken, std::max<double>(affordable, kFewestTasks)));
  Lane fine = profiler.lane((taken + tasks - 1) / tasks);
  std::vector<double> times_ms;
  try {
    times_ms = own_times(fine, deadline);
  } catch (const InputError&) {  // it takes some operators only together with their neighbours
    std::tie(fine, times_ms) = std::tie(costs.lane, whole_ms);
  }
  const auto calls = std::ranges::count(costs.lane.tasks, processor, &Task::processor);
  fit_to_total(times_ms, std::max(sum(whole_ms) - calls * described.task_ms, 0.1 * sum(whole_ms)));
  for (int t = 0; t < isize(fine.tasks); ++t) {
    if (fine.tasks[t].processor != processor) continue;
    double on_helper_ms = 0;
    for (const int op : fine.tasks[t].operators) on_helper_ms += table.ms[op][helper] + kTiny;
    for (const int op : fine.tasks[t].operators) {
      costs.ms[op] = times_ms[t] * (table.ms[op][helper] + kTiny) / on_helper_ms;
    }
  }
  return costs;
}

void fit_to_total(std::vector<double>& times_ms, double total_ms) {
  std::vector<double> seen;
  std::ranges::copy_if(times_ms, std::back_inserter(seen), [](double ms) { return ms > 0; });
  if (seen.empty()) return;
  const double added_ms =
      std::clamp((sum(seen) - total_ms) / isize(seen), 0.0, 0.9 * std::ranges::min(seen));
  const double scale = total_ms / (sum(seen) - added_ms * isize(seen));
  for (double& ms : times_ms) ms = std::max(0.0, ms - added_ms) * scale;
}

}  // namespace parapipe
