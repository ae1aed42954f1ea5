#include "tuner/profile/task_timing.h"

#include "base/stats.h"
#include "base/text.h"
#include "runtime/measure.h"
#include "tuner/budget.h"
#include "tuner/lane_timing.h"
#include "tuner/profile/driver_time.h"

namespace parapipe {
namespace {

/// Keeps a sum of times that may all be zero from being a zero divisor.
constexpr double kTinyMs = 1e-9;

/// Which operators a processor takes.
struct Coverage {
  /// Consecutive operators in dependency order, each run on the processor or on the fallback.
  std::vector<Task> runs;
  int taken = 0;
  std::string first_refusal;
};

/// Halves the operators until the processor takes each run of them, or refuses a single one. A
/// processor that takes the whole model is then compiled for only once.
void find_coverage(const TaskTimingJob& job, const std::vector<int>& operators, Coverage& found) {
  const std::string refusal = job.compiler.why_not(operators, job.table.processors[job.processor]);
  if (refusal.empty()) {
    found.runs.push_back({job.processor, operators});
    found.taken += isize(operators);
  } else if (operators.size() == 1) {
    found.runs.push_back({job.fallback, operators});
    if (found.first_refusal.empty()) found.first_refusal = refusal;
  } else {
    const auto middle = operators.begin() + isize(operators) / 2;
    find_coverage(job, {operators.begin(), middle}, found);
    find_coverage(job, {middle, operators.end()}, found);
  }
}

Coverage coverage_of(const TaskTimingJob& job) {
  const std::vector<int> order = topological_order(job.table.dag);
  Coverage found;
  if (job.refusals == nullptr) {
    find_coverage(job, order, found);
    return found;
  }

  for (const int op : order) {
    const std::string& refusal = job.refusals->at(op);
    found.runs.push_back({refusal.empty() ? job.processor : job.fallback, {op}});
    found.taken += refusal.empty() ? 1 : 0;
    if (found.first_refusal.empty()) found.first_refusal = refusal;
  }
  return found;
}

/// Joins neighbouring runs, and cuts those on the processor to at most `longest` operators.
Lane lane_of(const Coverage& coverage, int processor, int longest) {
  Lane lane;
  for (const Task& run : coverage.runs) {
    for (const int op : run.operators) {
      const bool continues =
          !lane.tasks.empty() && lane.tasks.back().processor == run.processor &&
          (run.processor != processor || isize(lane.tasks.back().operators) < longest);
      if (!continues) lane.tasks.push_back({run.processor});
      lane.tasks.back().operators.push_back(op);
    }
  }
  return lane;
}

/// What the cost model charges the task for converting tensors that cannot pass in blocks.
std::vector<double> conversions_ms(const CostTable& table, const Lane& lane) {
  const Dag tasks = task_graph(lane.tasks, table.dag);
  std::vector<double> times_ms(lane.tasks.size(), 0);
  for (int task = 0; task < isize(times_ms); ++task) {
    double read_bytes = 0;
    double written_bytes = 0;
    for (const Arc& arc : tasks.predecessors(task)) read_bytes += arc.is_unblocked ? arc.bytes : 0;
    for (const Arc& arc : tasks.successors(task)) {
      if (arc.is_unblocked) written_bytes = std::max(written_bytes, arc.bytes);
    }
    times_ms[task] = (read_bytes + written_bytes) / kBytesPerMb *
                     table.processors[lane.tasks[task].processor].conversion_ms_per_mb;
  }
  return times_ms;
}

/// By task, its usual time without those conversions. Tasks on the fallback count as 0.
std::vector<double> time_tasks(const TaskTimingJob& job, Pipeline& pipeline,
                               const Deadline& deadline) {
  constexpr double kLongestMs = 700;
  const Lane& lane = pipeline.plan().lanes.front();
  std::vector<TaskRun> runs;
  measure_trial(pipeline, {job.frame}, {2, deadline.within_ms(kLongestMs).remaining_ms()}, &runs);

  const TimedLane timed = with_measured_times(lane, runs);
  const std::vector<double> converting_ms = conversions_ms(job.table, lane);
  std::vector<double> times_ms(lane.tasks.size(), 0);
  for (int task = 0; task < isize(times_ms); ++task) {
    if (lane.tasks[task].processor != job.processor) continue;
    const double ms = timed.end_ms[task] - timed.start_ms[task];
    times_ms[task] = std::max(ms - converting_ms[task], 0.1 * ms);
  }
  return times_ms;
}

/// The same for the machine's speed at the time of the table's other figures. Engines on the same
/// cores differ by less than that speed can drift, so short trials take turns with those of a
/// yardstick.
std::vector<double> time_tasks_without_drift(const TaskTimingJob& job, Pipeline& pipeline,
                                             const Deadline& deadline) {
  constexpr int kMostTurns = 10;
  constexpr double kTurnMs = 40;
  if (!job.slowness_of_cores) return time_tasks(job, pipeline, deadline);

  std::vector<std::vector<double>> turns_ms;
  double turn_ms = 0;
  while (turns_ms.empty() || (isize(turns_ms) < kMostTurns && turn_ms < deadline.remaining_ms())) {
    const double began_ms = now_ms();
    const double slowness = job.slowness_of_cores();
    turns_ms.push_back(time_tasks(job, pipeline, deadline.within_ms(kTurnMs)));
    for (double& ms : turns_ms.back()) ms /= slowness;
    turn_ms = now_ms() - began_ms;
  }
  std::ranges::sort(turns_ms, {}, sum);
  return turns_ms[turns_ms.size() / 2];
}

/// Into how many tasks the processor's operators can be cut, if compiling those may take 40% of the
/// time that is left.
int affordable_tasks(const TaskTimingJob& job, const Coverage& coverage, const Deadline& deadline) {
  // An engine that takes layers has prepared its weights by now, and a piece costs it little more.
  constexpr int kMostTasksOfLayers = 1000;
  if (job.refusals != nullptr) return std::min(coverage.taken, kMostTasksOfLayers);

  constexpr double kFewestTasks = 8;
  const double began_ms = now_ms();
  job.compiler.why_not({coverage.runs.front().operators.front()},
                       job.table.processors[job.processor]);
  const double compiling_one_ms = now_ms() - began_ms + kTinyMs;

  const double affordable =
      std::max(0.4 * deadline.remaining_ms() / compiling_one_ms, kFewestTasks);
  return static_cast<int>(std::min<double>(coverage.taken, affordable));
}

}  // namespace

// Short tasks show the operators' proportions, but each pays for its own dispatch and conversions.
// The longest tasks that the processor allows show the true total. So both are run, and the first
// is scaled to the second.
OperatorTimes time_as_tasks(const TaskTimingJob& job, const Deadline& deadline,
                            const Progress& progress) {
  const CostTable& table = job.table;
  const Processor& processor = table.processors[job.processor];
  const int count = table.operator_count();

  const Coverage coverage = coverage_of(job);
  if (coverage.taken < count) {
    progress("{} takes {} of {}; the first that it does not: {}", processor.name, coverage.taken,
             counted(count, "operator"), coverage.first_refusal);
  }

  const Lane coarse = lane_of(coverage, job.processor, count);
  OperatorTimes result{std::vector<double>(count, kInfinity), coarse};
  if (coverage.taken == 0) return result;
  const double began_ms = now_ms();
  auto pipeline = std::make_unique<Pipeline>(job.compiler, table, Plan{{coarse}});
  const double loading_ms = now_ms() - began_ms;
  const std::vector<double> coarse_ms =
      time_tasks_without_drift(job, *pipeline, deadline.share(0.6));
  if (table.drivers[job.processor] != kNone) {
    const DriverTime driver = measure_driver_time(*pipeline, job.frame, job.processor);
    result.driver_share = rounded(std::min(1.0, driver.cpu_ms / (driver.elapsed_ms + kTinyMs)), 3);
  }

  // An engine that takes layers shares its prepared weights with the next lane, if they are still
  // held.
  if (job.refusals == nullptr) pipeline.reset();

  Lane fine = coarse;
  std::vector<double> fine_ms = coarse_ms;
  try {
    // With no time to compile again, the operators keep the proportions that the fallback has.
    if (job.refusals != nullptr || can_afford(loading_ms, deadline)) {
      const int tasks = affordable_tasks(job, coverage, deadline);
      const Lane lane = lane_of(coverage, job.processor, (coverage.taken + tasks - 1) / tasks);
      pipeline = std::make_unique<Pipeline>(job.compiler, table, Plan{{lane}});
      fine_ms = time_tasks(job, *pipeline, deadline);
      fine = lane;
    }
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch)
    // It takes some operators only together with their neighbours.
  }

  const auto coarse_tasks = std::ranges::count(coarse.tasks, job.processor, &Task::processor);
  const double computing_ms = sum(coarse_ms) - coarse_tasks * processor.task_ms;
  fit_to_total(fine_ms, std::max(computing_ms, 0.1 * sum(coarse_ms)));

  for (int t = 0; t < isize(fine.tasks); ++t) {
    const Task& task = fine.tasks[t];
    if (task.processor != job.processor) continue;

    const auto weight_of = [&](int op) { return table.ms[op][job.fallback] + kTinyMs; };
    double total_weight = 0;
    for (const int op : task.operators) total_weight += weight_of(op);
    for (const int op : task.operators) result.ms[op] = fine_ms[t] * weight_of(op) / total_weight;
  }
  return result;
}

void fit_to_total(std::vector<double>& times_ms, double total_ms) {
  std::vector<double> seen_ms;
  std::ranges::copy_if(times_ms, std::back_inserter(seen_ms), [](double ms) { return ms > 0; });
  if (seen_ms.empty()) return;

  const double excess_each_ms = (sum(seen_ms) - total_ms) / isize(seen_ms);
  const double added_ms = std::clamp(excess_each_ms, 0.0, 0.9 * std::ranges::min(seen_ms));
  const double scale = total_ms / (sum(seen_ms) - added_ms * isize(seen_ms));
  for (double& ms : times_ms) ms = std::max(0.0, ms - added_ms) * scale;
}

}  // namespace parapipe
