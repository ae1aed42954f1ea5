#include "map/mapper.h"

#include <gtest/gtest.h>

#include "estimate/simulate.h"
#include "plan/validate.h"
#include "tables.h"

namespace parapipe {
namespace {

/// The example of Topcuoglu, Hariri and Wu (IEEE TPDS 13(3), 2002).
CostTable ten_tasks() {
  const std::vector<std::vector<double>> times = {
      {14, 16, 9}, {13, 19, 18}, {11, 13, 19}, {13, 8, 17},  {12, 13, 10},
      {13, 16, 9}, {7, 15, 11},  {5, 11, 14},  {18, 12, 20}, {21, 7, 16}};
  const std::vector<Edge> edges = {{0, 1, 18}, {0, 2, 12}, {0, 3, 9},  {0, 4, 11}, {0, 5, 14},
                                   {1, 7, 19}, {1, 8, 16}, {2, 6, 23}, {3, 7, 27}, {3, 8, 23},
                                   {4, 8, 13}, {5, 7, 15}, {6, 9, 17}, {7, 9, 11}, {8, 9, 13}};
  CostTable table(Workload(std::vector<std::string>(10), Dag(10, edges),
                           {{"p1", "", {"p1"}}, {"p2", "", {"p2"}}, {"p3", "", {"p3"}}}));
  for (int p = 0; p < 3; ++p) {
    for (int op = 0; op < 10; ++op) table.ms[op][p] = times[op][p];
    for (int q = 0; q < 3; ++q) table.links[p][q].ms_per_mb = p == q ? 0 : kBytesPerMb;
  }
  return table;
}

/// By the simulator, after the validator.
double latency_of(const CostTable& table, const Schedule& schedule) {
  const Plan plan{{{1, schedule}}};
  EXPECT_EQ(find_fault(plan, table).value_or(PlanFault{}).problem, "");
  return predict(table, plan).latency_ms;
}

double latency_with(const CostTable& table, Mapper mapper, const Deadline& deadline = {}) {
  return latency_of(table, map_operators(table, {mapper, deadline}));
}

TEST(Mappers, GiveThePublishedLatenciesOfTheTenTaskExample) {
  EXPECT_NEAR(latency_with(ten_tasks(), Mapper::kHeft), 80, 1e-9);
  EXPECT_NEAR(latency_with(ten_tasks(), Mapper::kCpop), 86, 1e-9);
  EXPECT_NEAR(latency_with(ten_tasks(), Mapper::kAuto), 73, 1e-9);
}

TEST(Mappers, AllGiveValidSchedulesAndAutoIsNeverBehindAListScheduler) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    const CostTable table = random_table(seed, 60);
    std::vector<double> latencies;
    for (const int mapper : indices(isize(kMapperNames))) {
      latencies.push_back(latency_with(table, static_cast<Mapper>(mapper), Deadline::in_ms(20)));
    }
    for (const Mapper baseline : {Mapper::kHeft, Mapper::kCpop}) {
      EXPECT_LE(latencies[static_cast<int>(Mapper::kAuto)],
                latencies[static_cast<int>(baseline)] + 1e-9);
    }
  }
}

TEST(Schedule, TimingAgreesWithTheSimulatorAndJoiningNeverSlows) {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    if (seed % 5 == 0) continue;  // there, not every processor runs every operator
    SCOPED_TRACE(seed);
    const CostTable table = random_table(seed, 20);
    std::mt19937 random(seed);
    Schedule schedule = random_lane(random, 20, indices(table.processor_count())).tasks;
    for (Task& task : schedule) task.stage = 0;
    const double before = latency_of(table, schedule);
    EXPECT_NEAR(Timing(table, schedule).latency_ms, before, 1e-9);
    EXPECT_LE(latency_of(table, join_tasks(table, schedule)), before + 1e-9);
  }
}

}  // namespace
}  // namespace parapipe
