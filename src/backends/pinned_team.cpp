#include "backends/pinned_team.h"

#include <thread>

#include "base/base.h"
#include "base/spin.h"

namespace parapipe {
namespace {

/// Spins, but now and then offers the core to other threads. Two programs may be pinned to the same
/// cores, and the thread that this one waits for may be waiting for the other program's spinning.
class PoliteSpin {
 public:
  void pause() {
    constexpr int kPausesBeforeYielding = 2000;
    relax();
    if (++pauses_ % kPausesBeforeYielding == 0) std::this_thread::yield();
  }

 private:
  unsigned pauses_ = 0;
};

}  // namespace

PinnedTeam::PinnedTeam(const std::vector<int>& cpus, TeamThreads& threads)
    : threads_(threads), ranges_(cpus.size()) {
  for (int member = 1; member < isize(cpus); ++member) {
    started_.push_back(threads_.start(cpus[member], [this, member] { serve(member); }));
  }
}

PinnedTeam::~PinnedTeam() {
  set_state(State::kEnding);
  for (const TeamThreads::Handle thread : started_) threads_.join(thread);
}

PinnedTeam::Shift::Shift(PinnedTeam& team) : team_(team) {
  team_.shift_.lock();
  team_.set_state(State::kWorking);
}

PinnedTeam::Shift::~Shift() {
  team_.state_ = State::kAsleep;
  team_.shift_.unlock();
}

void PinnedTeam::set_state(State state) {
  state_ = state;
  if (!started_.empty()) state_.notify_all();
}

void PinnedTeam::share_out(int chunks, Work work, void* data) {
  work_ = work;
  data_ = data;
  unfinished_chunks_.store(chunks, std::memory_order_relaxed);
  for (int member = size() - 1; member >= 0; --member) {
    const Range range{member * chunks / size(), (member + 1) * chunks / size()};
    ranges_[member].range.store(range, std::memory_order_release);
  }

  work_until_none_is_left(0);
  for (PoliteSpin spin; unfinished_chunks_.load(std::memory_order_acquire) > 0;) spin.pause();
}

void PinnedTeam::serve(int member) {
  for (PoliteSpin spin; state_ != State::kEnding;) {
    state_.wait(State::kAsleep);
    if (!work_until_none_is_left(member)) spin.pause();
  }
}

/// Returns kNone if the owner's range is empty.
int PinnedTeam::take_chunk(int owner, bool is_own) {
  std::atomic<Range>& shared = ranges_[owner].range;
  for (Range seen = shared.load(std::memory_order_relaxed); seen.first < seen.end;) {
    const Range left = is_own ? Range{seen.first + 1, seen.end} : Range{seen.first, seen.end - 1};
    if (shared.compare_exchange_weak(seen, left, std::memory_order_acq_rel)) {
      return is_own ? seen.first : left.end;
    }
  }
  return kNone;
}

/// Returns whether it found any work.
bool PinnedTeam::work_until_none_is_left(int member) {
  int finished = 0;
  for (int step = 0; step < size(); ++step) {
    const int owner = (member + step) % size();
    for (int chunk = 0; (chunk = take_chunk(owner, owner == member)) != kNone; ++finished) {
      work_(data_, chunk, member);
    }
  }
  if (finished > 0) unfinished_chunks_.fetch_sub(finished, std::memory_order_release);
  return finished > 0;
}

}  // namespace parapipe
