// A stand-in for a little core: a real-time thread that takes 100 us of every 200 from one CPU,
// which makes that CPU slower for every program alike. Needs the right to use SCHED_FIFO.
//
// Usage: slow_core CPU SECONDS. It prints a line once it is running, and ends after SECONDS or
// with its parent, whichever is first.
#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

int main(int argc, char** argv) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::microseconds kBusy{100};
  constexpr std::chrono::microseconds kPeriod{200};
  if (argc != 3) {
    std::fputs("usage: slow_core CPU SECONDS\n", stderr);
    return 2;
  }
  cpu_set_t mask;
  CPU_ZERO(&mask);
  CPU_SET(std::strtol(argv[1], nullptr, 10), &mask);
  const sched_param priority{.sched_priority = 1};
  if (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::sched_setaffinity(0, sizeof mask, &mask) != 0 ||
      ::sched_setscheduler(0, SCHED_FIFO, &priority) != 0) {
    std::perror("slow_core");
    return 1;
  }
  std::puts("running");
  std::fflush(stdout);
  const auto end = Clock::now() + std::chrono::seconds(std::strtol(argv[2], nullptr, 10));
  for (auto tick = Clock::now(); tick < end; tick = std::max(tick + kPeriod, Clock::now())) {
    std::this_thread::sleep_until(tick);
    while (Clock::now() < tick + kBusy) {  // waking up is part of the 100 us
    }
  }
  return 0;
}
