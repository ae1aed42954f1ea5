// What the system says of memory and of other work on the cores, on made-up machines.
#include <gtest/gtest.h>
#include <unistd.h>

#include "base/base.h"
#include "made_up_root.h"
#include "platform/interference.h"
#include "platform/memory.h"

namespace parapipe {
namespace {

using FreeMemory = MadeUpRoot;

TEST_F(FreeMemory, WithNoCgroupItIsWhatTheMachineHasAvailable) {
  EXPECT_EQ(read_memory(root()).available_mb, kInfinity);

  put("proc/meminfo", "MemTotal: 8000000 kB\nMemFree: 1000 kB\nMemAvailable:  2000000 kB");
  put("proc/self/status", "VmHWM:\t  500000 kB\nVmRSS:\t  250000 kB");
  const MemoryReading memory = read_memory(root());
  EXPECT_EQ(memory.available_mb, 2048);
  EXPECT_EQ(memory.resident_mb, 256);
  EXPECT_EQ(memory.peak_mb, 512);
}

TEST_F(FreeMemory, TheTightestGroupOfCgroupV2CountsAndCachedFilesAreFree) {
  put("proc/meminfo", "MemAvailable: 2000000 kB");
  put("proc/self/cgroup", "0::/service/job");
  put("sys/fs/cgroup/service/job/memory.max", "max");
  put("sys/fs/cgroup/service/memory.max", "1000000000");
  put("sys/fs/cgroup/service/memory.current", "900000000");
  put("sys/fs/cgroup/service/memory.stat",
      "anon 600000000\ninactive_file 200000000\nactive_file 100000000");
  EXPECT_EQ(read_memory(root()).available_mb, 400);

  put("sys/fs/cgroup/service/job/memory.high", "300000000");
  put("sys/fs/cgroup/service/job/memory.current", "50000000");
  EXPECT_EQ(read_memory(root()).available_mb, 250);
}

TEST_F(FreeMemory, AContainerOfCgroupV1HasItsLimitAtTheMountPoint) {
  put("proc/meminfo", "MemAvailable: 2000000 kB");
  put("proc/self/cgroup", "4:memory:/docker/1234\n1:cpu,cpuacct:/docker/1234");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  put("sys/fs/cgroup/memory/memory.usage_in_bytes", "400000000");
  put("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 100000000");
  EXPECT_EQ(read_memory(root()).available_mb, 2048);

  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "500000000");
  EXPECT_EQ(read_memory(root()).available_mb, 200);
}

using Counters = MadeUpRoot;

TEST_F(Counters, OnlyTheCoresInUseAreRead) {
  put("proc/stat",
      "cpu  9 9 9 9 9 9 9 9 0 0\n"
      "cpu1 1 2 3 100 200 4 5 7 0 0\n"
      "cpu10 9 9 9 9 9 9 9 9 0 0\n"
      "intr 5");
  const double tick_ms = 1000.0 / ::sysconf(_SC_CLK_TCK);
  const CpuReading reading = read_cpus(root(), {1, 2});
  EXPECT_EQ(reading.cpus, 1);
  EXPECT_EQ(reading.busy_ms, 15 * tick_ms);
  EXPECT_EQ(reading.idle_ms, 300 * tick_ms);
  EXPECT_EQ(reading.stolen_ms, 7 * tick_ms);
}

TEST_F(Counters, BothVersionsOfCgroupTellOfThrottling) {
  put("proc/self/cgroup", "0::/job");
  put("sys/fs/cgroup/job/cpu.stat", "nr_throttled 3\nthrottled_usec 7000");
  EXPECT_EQ(read_cpus(root(), {0}).throttled_ms, 7);

  put("proc/self/cgroup", "1:cpu,cpuacct:/");
  put("sys/fs/cgroup/cpu,cpuacct/cpu.stat", "nr_throttled 3\nthrottled_time 9000000");
  EXPECT_EQ(read_cpus(root(), {0}).throttled_ms, 9);
}

/// What was lost on two cores, between a reading of zeros and this one.
Interference lost_until(CpuReading after) {
  after.cpus = 2;
  return interference_between({.cpus = 2}, after);
}

TEST(LostTime, OurOwnWorkAndAnIdleMachinesServicesDisturbNothing) {
  EXPECT_FALSE(lost_until({.clock_ms = 1000, .own_ms = 2000, .busy_ms = 2000}).is_disturbing());
  EXPECT_FALSE(
      lost_until(
          {.clock_ms = 1000, .own_ms = 1000, .busy_ms = 1080, .idle_ms = 900, .stolen_ms = 20})
          .is_disturbing());
}

TEST(LostTime, OtherProgramsTheHostAndThrottlingEachDisturb) {
  const Interference shared = lost_until({.clock_ms = 1000, .own_ms = 1200, .busy_ms = 2000});
  EXPECT_TRUE(shared.is_disturbing());
  EXPECT_EQ(shared.other_programs_ms, 800);

  const Interference stolen =
      lost_until({.clock_ms = 1000, .own_ms = 1500, .busy_ms = 1500, .stolen_ms = 500});
  EXPECT_TRUE(stolen.is_disturbing());
  EXPECT_EQ(stolen.other_programs_ms, 0);

  EXPECT_TRUE(
      lost_until(
          {.clock_ms = 1000, .own_ms = 1000, .busy_ms = 1000, .idle_ms = 1000, .throttled_ms = 600})
          .is_disturbing());
}

TEST(LostTime, CountersThatAreCoarseOrStandStillRaiseNoAlarm) {
  EXPECT_FALSE(lost_until({.clock_ms = 19, .own_ms = 19, .busy_ms = 20}).is_disturbing());
  EXPECT_FALSE(lost_until({.clock_ms = 1000, .own_ms = 500}).is_disturbing());
  EXPECT_FALSE(lost_until({.clock_ms = 1000, .own_ms = 500, .busy_ms = 500}).is_disturbing());
}

}  // namespace
}  // namespace parapipe
