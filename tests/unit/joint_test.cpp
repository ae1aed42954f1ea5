#include <gtest/gtest.h>

#include "formats/validate.h"
#include "planner/joint/joint_search.h"
#include "planner/joint/placement.h"
#include "planner/joint/short_tasks.h"
#include "tables.h"

namespace parapipe {
namespace {

/// One operator, with these times on the separate processors 0, 1 and so on.
CostTable one_operator(const std::vector<double>& times_ms, const std::vector<double>& watts = {}) {
  std::vector<Processor> processors;
  for (const int p : indices(isize(times_ms)))
    processors.push_back({std::to_string(p), "", {std::to_string(p)}});
  CostTable table(PlanScope({"only"}, Dag(1, {}), processors));
  for (const int p : indices(isize(times_ms))) {
    table.ms[0][p] = times_ms[p];
    if (!watts.empty()) table.mj[0][p] = times_ms[p] * watts[p];
  }
  return table;
}

StreamSpec camera(double fps, double deadline_ms) {
  return {.fps = fps, .deadline_ms = deadline_ms};
}

/// Each stream runs its table uncut on one processor.
Forecast forecast_uncut(const Workload& streams, const std::vector<CostTable>& tables,
                        const std::vector<int>& processors) {
  std::vector<std::string> unit_names;
  std::deque<CostedLane> lanes;
  Assignment assignment;
  for (int s = 0; s < isize(streams); ++s) {
    assignment.push_back(
        {&lanes.emplace_back(tables[s], uncut_lane(tables[s].dag, processors[s]), unit_names)});
  }
  return forecast(streams, assignment, {isize(unit_names)});
}

TEST(Forecast, AnUrgentFrameWaitsForOneTaskAndALaxOneForAllUrgentFrames) {
  const Forecast result = forecast_uncut({camera(50, 15), camera(10, 100)},
                                         {one_operator({3}, {2}), one_operator({10}, {1})}, {0, 0});
  EXPECT_NEAR(result.streams[0].worst_ms, 10 + 3, 1e-3);
  EXPECT_NEAR(result.streams[1].worst_ms, 3 + 10, 1e-3);
  EXPECT_NEAR(result.loads.at(0), 0.15 + 0.1, 1e-9);
  EXPECT_NEAR(result.cpu_cores, 0.25, 1e-9);
  EXPECT_NEAR(result.power_w(), 2 * 0.15 + 0.1, 1e-9);
}

TEST(Forecast, AFollowersFramesComeTogether) {
  const StreamSpec follower{.fps = 25, .deadline_ms = 50, .follows = 0, .per_result = 2.5};
  const Forecast result =
      forecast_uncut({camera(10, 100), follower}, {one_operator({20}), one_operator({4})}, {0, 0});
  EXPECT_NEAR(result.streams[1].worst_ms, 3 * 4, 1e-6);
  EXPECT_NEAR(result.loads.at(0), 0.2 + 0.1, 1e-9);
}

TEST(Forecast, AStreamWithNoRateGetsWhatIsLeft) {
  const Forecast result =
      forecast_uncut({camera(10, 100), {}}, {one_operator({30}), one_operator({7})}, {0, 0});
  EXPECT_NEAR(result.streams[1].fps, 700.0 / 7, 1e-6);
  EXPECT_NEAR(result.streams[0].worst_ms, 7 + 30, 1e-3);
  EXPECT_NEAR(result.reserved_loads.at(0), 0.3, 1e-9);
}

TEST(Forecast, ASlightOverloadShowsHoweverLongTheDeadline) {
  const StreamSpec stream = camera(101, 1e5);
  const Forecast result = forecast_uncut({stream}, {one_operator({10})}, {0});
  EXPECT_GT(shortfall_of(stream, result.streams[0]), 0);
}

TEST(Forecast, AStreamByItselfHasThePlansOwnLatency) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    const CostTable table =
        with_round_trips(random_table(5 * seed + 1, 1 + below(random, 12)), seed);
    Lane lane = random_lane(random, table.operator_count(), indices(table.processor_count()));
    for (Task& task : lane.tasks) task.stage = 0;

    std::vector<std::string> unit_names;
    const CostedLane costs(table, lane, unit_names);
    const Forecast result = forecast({camera(0.1, 1e4)}, {{&costs}}, {isize(unit_names)});
    EXPECT_NEAR(result.streams[0].median_ms, predict(table, {{lane}}).unloaded_latency_ms, 1e-6)
        << seed;
  }
}

TEST(ShortTasks, AreValidAndNoLongerThanAskedUnlessOneOperatorIs) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const CostTable table = random_table(5 * seed + 1, 1 + below(random, 40));
    const Lane lane = seed % 2 == 0 ? uncut_lane(table.dag, 0)
                                    : random_lane(random, table.operator_count(), {0, 1});
    const double most_ms = 5 + below(random, 40);

    const Lane cut = with_short_tasks(table, lane, most_ms);
    ASSERT_FALSE(find_fault({{cut}}, table)) << seed;
    for (const Task& task : cut.tasks) {
      EXPECT_TRUE(task.operators.size() == 1 || task_duration_ms(table, task) <= most_ms) << seed;
    }
  }
}

TEST(ShortTasks, AreCutWhereFewestBytesCross) {
  CostTable table(PlanScope({"a", "b", "c", "d", "e", "f"},
                            Dag(6, {{0, 1, 9}, {1, 2, 9}, {2, 3, 1}, {3, 4, 9}, {4, 5, 9}}),
                            {{"p", "", {"p"}}}));
  for (int op = 0; op < 6; ++op) table.ms[op][0] = 1;
  const Lane cut = with_short_tasks(table, uncut_lane(table.dag, 0), 4.5);
  EXPECT_EQ(cut.tasks, (std::vector<Task>{{0, {0, 1, 2}}, {0, {3, 4, 5}}}));
}

/// On the team, all streams together need 105% of both cores, and on single cores 90%. With only
/// some on the team, its tasks and theirs hold each other up.
TEST(JointSearch, FindsSingleCoresWhereTheQuickestLanesAreTeams) {
  CostTable table(PlanScope({"only"}, Dag(1, {}),
                            {{"a", "", {"a"}}, {"b", "", {"b"}}, {"team", "", {"a", "b"}}}));
  table.ms[0][0] = table.ms[0][1] = 12;
  table.ms[0][2] = 7;
  const Workload streams(6, camera(25, 40));
  for (unsigned seed = 0; seed < 10; ++seed) {
    const JointResult found =
        search_jointly({streams, {{table}}, std::vector<int>(6, 0)}, {.seed = seed});
    EXPECT_FALSE(found.shortage) << seed;
    EXPECT_NEAR(found.forecast.cpu_cores, 1.8, 1e-6) << seed;
  }
}

JointProblem random_workload(unsigned seed) {
  std::mt19937 random(seed);
  JointProblem problem;
  for (const int s : indices(2 + below(random, 3))) {
    const auto any_ms = [&] { return 2.0 + below(random, 20); };
    const auto any_w = [&] { return 1.0 + below(random, 5); };
    problem.models.push_back(
        {one_operator({any_ms(), any_ms(), any_ms()}, {any_w(), any_w(), any_w()})});
    problem.model_of.push_back(s);
    problem.streams.push_back(camera(10 + below(random, 80), 8 + below(random, 40)));
  }
  return problem;
}

/// The least power of any way to give each stream one processor. It is infinite if none fits.
double least_power_by_trying_all(const JointProblem& problem) {
  std::vector<CostTable> tables;
  tables.reserve(problem.models.size());
  for (const ModelCosts& model : problem.models) tables.push_back(model.table);

  double least_w = kInfinity;
  for (int code = 0; code < std::pow(3, tables.size()); ++code) {
    std::vector<int> processors;
    for (int rest = code; processors.size() < tables.size(); rest /= 3)
      processors.push_back(rest % 3);
    const Forecast result = forecast_uncut(problem.streams, tables, processors);
    bool fits = std::ranges::max(result.reserved_loads) <= 1;
    for (int s = 0; s < isize(tables); ++s)
      fits &= shortfall_of(problem.streams[s], result.streams[s]) == 0;
    if (fits) least_w = std::min(least_w, result.power_w());
  }
  return least_w;
}

TEST(JointSearch, IsAsFrugalAsTheBestAssignmentAndItsAdviceFits) {
  int fitting = 0;
  int short_of_room = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    JointProblem problem = random_workload(seed);
    const double least_w = least_power_by_trying_all(problem);
    const JointResult found = search_jointly(problem, {});
    if (!found.shortage) {
      ++fitting;
      EXPECT_LE(found.forecast.power_w(), least_w * 1.001);
      for (int s = 0; s < isize(problem.streams); ++s) {
        EXPECT_LE(found.forecast.streams[s].worst_ms,
                  problem.streams[s].deadline_ms.value() + 1e-3);
      }
      continue;
    }

    ++short_of_room;
    EXPECT_EQ(least_w, kInfinity);
    problem.streams = found.shortage->fitting;
    ASSERT_FALSE(problem.streams.empty());
    EXPECT_FALSE(search_jointly(problem, {}).shortage);
  }
  EXPECT_GE(fitting, 10);
  EXPECT_GE(short_of_room, 3);
}

}  // namespace
}  // namespace parapipe
