// A team whose threads are the context's own, for the engines that let us schedule their loops.
//
// Engines divide a loop equally among their threads, so the slowest core decides when it ends. Here
// a loop has several chunks for each core. Each member starts on a range of neighbouring chunks,
// the same in every loop, so that it finds much of its data in its own cache. A member that has
// finished its range takes chunks from the far end of another's. A fast core thus does more of the
// work, and the leader never waits for a member that has not woken yet.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include "backends/layer_module.h"
#include "backends/team_threads.h"

namespace parapipe {

class PinnedTeam final : public layers::Team {
 public:
  /// The first CPU is the leader's. Each other one gets a thread, which sleeps until it is needed.
  PinnedTeam(const std::vector<int>& cpus, TeamThreads& threads);
  PinnedTeam(const PinnedTeam&) = delete;
  PinnedTeam& operator=(const PinnedTeam&) = delete;
  ~PinnedTeam() override;

  /// While one of these exists, the members spin between loops. When it ends they sleep at once,
  /// since the next task on their cores may be another engine's. One thread at a time can hold one.
  class Shift {
   public:
    explicit Shift(PinnedTeam& team);
    Shift(const Shift&) = delete;
    Shift& operator=(const Shift&) = delete;
    ~Shift();

   private:
    PinnedTeam& team_;
  };

  int size() const override { return static_cast<int>(ranges_.size()); }

  /// Call it only during a Shift.
  void share_out(int chunks, Work work, void* data) override;

 private:
  enum class State : uint32_t { kAsleep, kWorking, kEnding };

  /// The chunks that nobody has taken yet, from `first` up to `end`.
  struct alignas(uint64_t) Range {
    int32_t first = 0;
    int32_t end = 0;
  };
  struct alignas(64) SharedRange {
    std::atomic<Range> range{Range{0, 0}};
  };

  void set_state(State state);
  void serve(int member);
  int take_chunk(int owner, bool is_own);
  bool work_until_none_is_left(int member);

  TeamThreads& threads_;
  std::vector<TeamThreads::Handle> started_;
  std::mutex shift_;
  std::vector<SharedRange> ranges_;  // by member

  // A member reads these only once it has taken a chunk, and the loop cannot end before that has.
  Work work_ = nullptr;
  void* data_ = nullptr;

  alignas(64) std::atomic<int> unfinished_chunks_ = 0;
  alignas(64) std::atomic<State> state_ = State::kAsleep;
};

}  // namespace parapipe
