#include "base/fork.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <set>
#include <thread>

namespace parapipe {
namespace {

/// Holds every ForkSafeMutex from just before a fork until just after it.
class ForkWatcher {
 public:
  /// It is never destroyed, because a static object may have such a mutex.
  static ForkWatcher& instance() {
    static ForkWatcher& watcher = *new ForkWatcher;
    return watcher;
  }

  int generation() const { return generation_; }

  void add(std::mutex& mutex) {
    const std::scoped_lock lock(listing_);
    mutexes_.insert(&mutex);
  }

  void remove(std::mutex& mutex) {
    const std::scoped_lock lock(listing_);
    mutexes_.erase(&mutex);
  }

 private:
  ForkWatcher() {
    const auto before = [] {
      while (!instance().try_to_lock_all()) std::this_thread::yield();
    };
    const auto in_parent = [] { instance().unlock_all(); };
    const auto in_child = [] {
      ++instance().generation_;
      instance().unlock_all();
    };
    ::pthread_atfork(before, in_parent, in_child);
  }

  /// Takes all or none, so the order in which other threads take them cannot cause a deadlock.
  bool try_to_lock_all() {
    listing_.lock();
    const auto busy = std::ranges::find_if_not(mutexes_, &std::mutex::try_lock);
    if (busy == mutexes_.end()) return true;

    for (auto taken = mutexes_.begin(); taken != busy; ++taken) (*taken)->unlock();
    listing_.unlock();
    return false;
  }

  void unlock_all() {
    for (std::mutex* mutex : mutexes_) mutex->unlock();
    listing_.unlock();
  }

  std::mutex listing_;
  std::set<std::mutex*> mutexes_;
  std::atomic<int> generation_ = 0;
};

}  // namespace

int fork_generation() { return ForkWatcher::instance().generation(); }

ForkSafeMutex::ForkSafeMutex() { ForkWatcher::instance().add(*this); }

ForkSafeMutex::~ForkSafeMutex() { ForkWatcher::instance().remove(*this); }

}  // namespace parapipe
