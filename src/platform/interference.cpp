#include "platform/interference.h"

#include <unistd.h>

#include <cmath>
#include <ctime>
#include <sstream>

#include "base/clock.h"
#include "platform/cgroup.h"

namespace parapipe {
namespace {

/// The step in which /proc/stat counts.
double tick_ms() { return 1000.0 / ::sysconf(_SC_CLK_TCK); }

}  // namespace

CpuReading read_cpus(const Path& root, const std::vector<int>& cpus) {
  CpuReading reading{.throttled_ms = cgroup_throttled_ms(root)};
  std::istringstream lines(read_if_present(root / "proc/stat").value_or(""));
  reading.clock_ms = now_ms();
  reading.own_ms = 1000.0 * std::clock() / CLOCKS_PER_SEC;

  for (std::string line; std::getline(lines, line) && line.starts_with("cpu");) {
    std::istringstream fields(line);
    std::string name;
    fields >> name;
    if (std::ranges::none_of(cpus, [&](int cpu) { return name == fmt::format("cpu{}", cpu); })) {
      continue;
    }

    const auto next_ms = [&] {
      double ticks = 0;
      fields >> ticks;
      return ticks * tick_ms();
    };
    // The columns are user, nice, system, idle, iowait, irq, softirq and steal.
    for (double* total :
         {&reading.busy_ms, &reading.busy_ms, &reading.busy_ms, &reading.idle_ms, &reading.idle_ms,
          &reading.busy_ms, &reading.busy_ms, &reading.stolen_ms}) {
      *total += next_ms();
    }
    ++reading.cpus;
  }
  return reading;
}

Interference& Interference::operator+=(const Interference& more) {
  elapsed_ms += more.elapsed_ms;
  cpus = std::max(cpus, more.cpus);
  periods += more.periods;
  other_programs_ms += more.other_programs_ms;
  stolen_ms += more.stolen_ms;
  throttled_ms += more.throttled_ms;
  return *this;
}

double Interference::in_cores(double lost_ms) const {
  return elapsed_ms > 0 ? std::max(0.0, lost_ms / elapsed_ms) : 0;
}

bool Interference::is_disturbing() const {
  // The services of an idle machine take a little of every core.
  constexpr double kHarmlessCores = 0.2;
  constexpr double kHarmlessShare = 0.05;
  const double harmless_cores = std::max(kHarmlessCores, kHarmlessShare * cpus);

  // Each period may be off by a tick on each CPU, and those errors partly cancel.
  const double rounding_ms = 2 * tick_ms() * std::sqrt(periods * cpus);
  return lost_cores() - in_cores(rounding_ms) > harmless_cores;
}

// The kernel only samples who is running, but it times idleness exactly. So the other programs'
// time is what remains after idleness and our own. In some sandboxes the counters stand still, and
// then say nothing.
Interference interference_between(const CpuReading& before, const CpuReading& after) {
  const auto grown = [&](double CpuReading::* counter) { return after.*counter - before.*counter; };
  Interference lost{.elapsed_ms = grown(&CpuReading::clock_ms),
                    .cpus = after.cpus,
                    .periods = 1,
                    .throttled_ms = grown(&CpuReading::throttled_ms)};

  const double counted_ms =
      grown(&CpuReading::busy_ms) + grown(&CpuReading::idle_ms) + grown(&CpuReading::stolen_ms);
  if (after.cpus != before.cpus || counted_ms < after.cpus * lost.elapsed_ms / 2) return lost;

  lost.stolen_ms = grown(&CpuReading::stolen_ms);
  const double busy_ms =
      after.cpus * lost.elapsed_ms - grown(&CpuReading::idle_ms) - lost.stolen_ms;
  lost.other_programs_ms = busy_ms - grown(&CpuReading::own_ms);
  return lost;
}

}  // namespace parapipe
