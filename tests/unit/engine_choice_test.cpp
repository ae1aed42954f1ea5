#include "planner/engine_choice.h"

#include <gtest/gtest.h>

#include "formats/validate.h"

namespace parapipe {
namespace {

/// Two engines on one core. A stem feeds two branches of two operators, which are then joined. The
/// second engine is quicker only for the second operator of each branch.
CostTable two_engines(bool is_unblocked) {
  std::vector<Edge> edges;
  for (const auto& [from, to] : {std::pair{0, 1}, {1, 2}, {0, 3}, {3, 4}, {2, 5}, {4, 5}}) {
    edges.push_back({from, to, kBytesPerMb, is_unblocked});
  }
  CostTable table(PlanScope(
      {"stem", "a1", "a2", "b1", "b2", "join"}, Dag(6, edges),
      {{.name = "first", .units = {"cpu0"}, .task_ms = 0.01},
       {.name = "second", .units = {"cpu0"}, .task_ms = 0.01, .conversion_ms_per_mb = 2}}));
  for (int op = 0; op < table.operator_count(); ++op) {
    table.ms[op][0] = 2;
    table.ms[op][1] = op == 2 || op == 4 ? 1 : 9;
  }
  return table;
}

TEST(EngineChoice, GivesEachOperatorItsQuickerEngineInAsFewTasksAsCanBe) {
  const CostTable table = two_engines(/*is_unblocked=*/false);
  Lane lane = lane_of_best_engines(table, 0).value();
  EXPECT_FALSE(find_fault({{lane}}, table));

  for (Task& task : lane.tasks) std::ranges::sort(task.operators);
  EXPECT_EQ(lane.tasks, (Schedule{{0, {0, 1, 3}}, {1, {2, 4}}, {0, {5}}}));
}

TEST(EngineChoice, StaysOnOneEngineWhereConvertingCostsMoreThanItSaves) {
  const CostTable table = two_engines(/*is_unblocked=*/true);
  EXPECT_EQ(lane_of_best_engines(table, 0)->tasks.size(), 1);

  const Schedule changing = {{0, {0, 1, 3}}, {1, {2, 4}}, {0, {5}}};
  EXPECT_NEAR(cost_ms(table, changing) - cost_ms(two_engines(false), changing), 2 * 2, 1e-9);
}

}  // namespace
}  // namespace parapipe
