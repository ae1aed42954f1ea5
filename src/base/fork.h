// What parapipe needs in order to go on working in a child that its program forks. The child has a
// copy of all memory, but only the thread that called fork().
#pragma once

#include <mutex>

namespace parapipe {

/// Counts the forks between the first process and this one. An object that holds threads notes it
/// when it is made. If it has changed since, those threads are gone, and the object must be neither
/// used nor destroyed.
int fork_generation();

/// A mutex that is never copied in its locked state, because a fork waits until it is free. Use it
/// for what a child shares with its parent's objects, and never hold it while waiting for a frame.
class ForkSafeMutex : public std::mutex {
 public:
  ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex();
};

}  // namespace parapipe
