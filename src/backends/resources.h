// What backends borrow from the process's one context (runtime/context.h), so that none of them
// keeps threads, memory or files of its own.
#pragma once

#include "backends/memory_pool.h"
#include "backends/pinned_team.h"
#include "backends/team_threads.h"
#include "backends/weight_store.h"
#include "base/digest.h"
#include "base/disk_cache.h"
#include "base/shared_objects.h"
#include "platform/cpus.h"

namespace parapipe {

/// All members are thread safe.
struct Resources {
  DiskCache cache = DiskCache::from_environment();
  MemoryPool memory;
  WeightStore weights{memory};
  TeamThreads team_threads;

  /// Engines' own objects that several lanes or runners can use at once, such as a compiled piece.
  /// The key is a digest of all that went into the object.
  SharedObjects<Digest, void> compiled;

  /// The team on these CPUs, which all plans share. Its threads have the priority of the caller,
  /// and a forked child has none of them, so both of those tell teams apart too.
  std::shared_ptr<PinnedTeam> team(const std::vector<int>& cpus) {
    return teams_.get({fork_generation(), priority_of_this_thread(), cpus},
                      [&] { return std::make_shared<PinnedTeam>(cpus, team_threads); });
  }

 private:
  SharedObjects<std::tuple<int, ThreadPriority, std::vector<int>>, PinnedTeam> teams_;
};

}  // namespace parapipe
