// The one object of a process that owns its hardware: workers, team threads, memory, weights,
// compiled pieces and the engines themselves.
//
// Runners, the tuner's candidates and several models all share it. So the number of workers follows
// the units in use and not the number of plans, and a weight that two plans use is held once. The
// price is that two runners on one core take turns task by task, rather than by the operating
// system's time slices.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "backends/registry.h"
#include "backends/resources.h"
#include "base/fork.h"
#include "base/shared_objects.h"
#include "platform/cpus.h"
#include "runtime/worker.h"

namespace parapipe {

/// Thread safe. With no plan loaded, it has no threads and holds no weights.
class Context {
 public:
  /// It is made on first use and never destroyed, because a program's static objects may hold
  /// outputs, which lie in its memory, until the process ends.
  static Context& instance();

  Resources& resources() { return resources_; }

  /// The built-in backends, of which the reference backend uses this library. An empty name means
  /// its default one.
  Backends& backends(const std::string& reference_library = "");

  /// The worker that runs a unit's tasks on this CPU. It ends when its last user lets go of it. A
  /// GPU and the core that drives it are two units, and so have a worker each. A worker has the
  /// priority of the thread that asked for it, so only callers of equal priority share one.
  std::shared_ptr<Worker> worker(const std::string& unit, int cpu);

 private:
  Context() = default;

  Resources resources_;

  /// A forked child has none of its parent's threads, so fork_generation() is part of the key.
  SharedObjects<std::tuple<int, ThreadPriority, std::string, int>, Worker> workers_;

  ForkSafeMutex backends_mutex_;
  std::map<std::string, Backends> backends_;
};

}  // namespace parapipe
