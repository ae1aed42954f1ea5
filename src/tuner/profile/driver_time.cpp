#include "tuner/profile/driver_time.h"

#include <ctime>
#include <utility>

#include "platform/cpus.h"
#include "runtime/context.h"
#include "runtime/lane_values.h"
#include "runtime/measure.h"

namespace parapipe {

DriverTime measure_driver_time(const Pipeline& pipeline, const Frame& frame, int processor) {
  constexpr int kMostFrames = 9;
  constexpr double kEnoughMs = 150;
  const std::vector<Task>& tasks = pipeline.plan().lanes.front().tasks;
  LaneValues values(pipeline.programs().front(), isize(tasks), 1,
                    Context::instance().resources().memory);

  std::vector<DriverTime> frames;
  wait_until_idle();
  run_pinned(leading_cpu(pipeline.scope().processors[processor]), [&] {
    const Deadline enough = Deadline::in_ms(kEnoughMs);
    while (frames.size() < 2 || (isize(frames) < kMostFrames && !enough.passed())) {
      DriverTime& total = frames.emplace_back();
      values.load(0, frame, {});
      for (int task = 0; task < isize(tasks); ++task) {
        const double began_ms = now_ms();
        const std::clock_t cpu_before = std::clock();
        values.run(0, task);
        if (tasks[task].processor != processor) continue;
        total.cpu_ms += 1000.0 * (std::clock() - cpu_before) / CLOCKS_PER_SEC;
        total.elapsed_ms += now_ms() - began_ms;
      }
      values.clear(0);
    }
  });

  // The first frame has new buffers to touch, so of two frames the quicker one counts.
  std::ranges::sort(frames, {}, &DriverTime::cpu_ms);
  return frames[(frames.size() - 1) / 2];
}

bool hold_driver_if_it_spins(int processor, CostTable& table) {
  constexpr double kShareOfASpinningDriver = 0.5;
  if (table.drivers[processor] == kNone) return false;
  if (table.processors[processor].driver_cost.share <= kShareOfASpinningDriver) return false;

  std::vector<Processor> processors = table.processors;
  Processor& holder = processors[processor];
  holder.units.push_back(std::exchange(holder.driver, ""));
  holder.driver_cost = {};

  static_cast<PlanScope&>(table) = table.with_processors(std::move(processors));
  return true;
}

}  // namespace parapipe
