#include "planner/mappers/mapper.h"

#include <gtest/gtest.h>

#include "formats/validate.h"
#include "planner/mappers/bounds.h"
#include "schedule/simulate.h"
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
  CostTable table(PlanScope(std::vector<std::string>(10), Dag(10, edges),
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
  return latency_of(table, map_operators(table, mapper, deadline).schedule);
}

TEST(Mappers, GiveThePublishedLatenciesOfTheTenTaskExample) {
  EXPECT_NEAR(latency_with(ten_tasks(), Mapper::kHeft), 80, 1e-9);
  EXPECT_NEAR(latency_with(ten_tasks(), Mapper::kCpop), 86, 1e-9);
  EXPECT_NEAR(latency_with(ten_tasks(), Mapper::kAuto), 73, 1e-9);
  EXPECT_NEAR(latency_with(ten_tasks(), Mapper::kFine), 73, 1e-9);
}

TEST(Mappers, AllGiveValidSchedulesAndOursAreNeverBehindTheirStart) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    const CostTable table = random_table(seed, 60);
    std::vector<double> latencies;
    for (const int mapper : indices(isize(kMapperNames))) {
      latencies.push_back(latency_with(table, static_cast<Mapper>(mapper), Deadline::in_ms(20)));
    }
    for (const Mapper baseline : {Mapper::kHeft, Mapper::kCpop, Mapper::kLayerSwitched}) {
      EXPECT_LE(latencies[static_cast<int>(Mapper::kFine)],
                latencies[static_cast<int>(baseline)] + 1e-9);
      EXPECT_LE(latencies[static_cast<int>(Mapper::kAuto)],
                latencies[static_cast<int>(baseline)] + 1e-9);
    }
  }
}

/// The least latency over every order, placement and way of joining operators into tasks.
void try_all(const CostTable& table, Schedule& tasks, unsigned placed, double& least_ms) {
  if (placed + 1 == 1U << table.operator_count()) {
    least_ms = std::min(least_ms, Timing(table, tasks).latency_ms);
    return;
  }
  for (int op = 0; op < table.operator_count(); ++op) {
    const auto is_placed = [&](int other) { return (placed >> other & 1U) != 0; };
    if (is_placed(op) || !std::ranges::all_of(table.dag.predecessors(op), is_placed, &Arc::node))
      continue;
    for (int p = 0; p < table.processor_count(); ++p) {
      if (!table.can_run(op, p)) continue;
      tasks.push_back({p, {op}, 0});
      try_all(table, tasks, placed | 1U << op, least_ms);
      tasks.pop_back();
      if (tasks.empty() || tasks.back().processor != p || tasks.back().operators.back() > op)
        continue;
      tasks.back().operators.push_back(op);
      try_all(table, tasks, placed | 1U << op, least_ms);
      tasks.back().operators.pop_back();
    }
  }
}

double brute_force_ms(const CostTable& table) {
  Schedule tasks;
  double least_ms = kInfinity;
  try_all(table, tasks, 0, least_ms);
  return least_ms;
}

TEST(Ilp, FineEqualsBruteForceAndTheBoundsHold) {
  int improved = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const CostTable table = random_table(seed, 6);
    const double optimum_ms = brute_force_ms(table);
    const Mapping mapping = map_operators(table, Mapper::kFine, {});
    EXPECT_NEAR(latency_of(table, mapping.schedule), optimum_ms, 1e-6);
    EXPECT_NEAR(mapping.bound_ms, optimum_ms, 1e-6);
    EXPECT_EQ(mapping.solves.at(0).status, "Optimal");
    EXPECT_LE(lower_bounds(table, {}).latency_ms, optimum_ms + 1e-9);
    improved += mapping.solves[0].result_ms < mapping.solves[0].start_ms ? 1 : 0;
  }
  EXPECT_GE(improved, 5) << "the heuristics alone must not be enough to pass";
}

TEST(Ilp, CoarseEqualsBruteForceOverBranches) {
  for (unsigned seed = 1; seed < 25; ++seed) {
    if (seed % 5 == 0) continue;  // there, branches may have to be cut
    SCOPED_TRACE(seed);
    CostTable table = random_table(seed, 10);
    table.dag = Dag(10, {{0, 1, 1e6},
                         {1, 2},
                         {2, 9, 2e6},
                         {0, 3, 1e6},
                         {3, 4},
                         {4, 5},
                         {5, 9, 1e6},
                         {0, 6, 1e6},
                         {6, 7},
                         {7, 9, 3e6},
                         {0, 8, 1e6},
                         {8, 9, 1e6}});
    const std::vector<std::vector<int>> branches = {{0}, {1, 2}, {3, 4, 5}, {6, 7}, {8}, {9}};
    EXPECT_NEAR(latency_with(table, Mapper::kCoarse),
                brute_force_ms(project(table, branches, indices(table.processor_count()))), 1e-6);
  }
}

TEST(Baselines, LayerSwitchedCountsTheTransfer) {
  const auto with_link = [](int fixed_ms) {
    return table_from(fmt::format(R"("processors": [{{"name": "a"}}, {{"name": "b"}}],
      "links": [{{"from": "*", "to": "*", "fixed_ms": {}}}],
      "operators": [{{"name": "stem", "ms": {{"a": 1, "b": 5}}}}, {{"name": "l", "ms": {{"a": 6, "b": 2}}}},
                    {{"name": "r", "ms": {{"a": 3, "b": 2}}}}],
      "edges": [{{"from": "stem", "to": "l", "bytes": 0}}, {{"from": "stem", "to": "r", "bytes": 0}}])",
                                  fixed_ms));
  };
  EXPECT_EQ(latency_with(with_link(1), Mapper::kLayerSwitched), 1 + 1 + 4);
  EXPECT_EQ(latency_with(with_link(9), Mapper::kLayerSwitched), 5 + 4);
}

TEST(Baselines, DuetCorrectsItsGreedyPlacement) {
  const CostTable table = table_from(R"("processors": [{"name": "a"}, {"name": "b"}],
    "operators": [{"name": "1", "ms": {"a": 3, "b": 3}}, {"name": "2", "ms": {"a": 3, "b": 3}},
                  {"name": "3", "ms": {"a": 2, "b": 2}}, {"name": "4", "ms": {"a": 2, "b": 2}},
                  {"name": "5", "ms": {"a": 2, "b": 2}}])");
  EXPECT_EQ(latency_with(table, Mapper::kHeft), 7);
  EXPECT_EQ(latency_with(table, Mapper::kDuet), 6);
}

TEST(Bounds, ThePeriodIsThatOfTheBestSharing) {
  // a does all of x and a fifth of y, and b the rest of y: 2 + 6 / 5 = 4 * 4 / 5.
  const CostTable table = table_from(R"("processors": [{"name": "a"}, {"name": "b"}],
    "operators": [{"name": "x", "ms": {"a": 2, "b": 8}}, {"name": "y", "ms": {"a": 6, "b": 4}}],
    "edges": [{"from": "x", "to": "y", "bytes": 0}])");
  EXPECT_NEAR(lower_bounds(table, {}).period_ms, 3.2, 1e-4);
  EXPECT_EQ(lower_bounds(table, {}).latency_ms, 6);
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
