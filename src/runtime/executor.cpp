#include "runtime/executor.h"

#include "base/clock.h"
#include "runtime/running_lane.h"

namespace parapipe {

void Executor::dispatch(double ready_ms) {
  scheduler.dispatch(now_ms(), [&](int lane, Job job) { lanes[lane]->post(job, ready_ms); });
  for (RunningLane* lane : lanes) {
    if (lane != nullptr) lane->update_spinning();
  }
}

}  // namespace parapipe
