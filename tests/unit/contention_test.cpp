#include <gtest/gtest.h>

#include "planner/search.h"
#include "schedule/simulate.h"
#include "tables.h"

namespace parapipe {
namespace {

/// `y` reads `x` only if they are `in_a_row`.
CostTable two_operators(bool in_a_row) {
  return table_from(fmt::format(
      R"("processors": [{{"name": "a", "contention": {{"sensitivity": 0.5}}}},
                        {{"name": "b", "contention": {{"sensitivity": 0.25, "pressure": 2}}}}],
         "operators": [{{"name": "x", "ms": {{"a": 10, "b": 10}}}},
                       {{"name": "y", "ms": {{"a": 4, "b": 4}}}}],
         "edges": [{}])",
      in_a_row ? R"({"from": "x", "to": "y", "bytes": 0})" : ""));
}

TEST(Contention, SlowsATaskOnlyWhileAnotherRuns) {
  // y takes 4 * 1.25 ms. Meanwhile x runs at half its speed, and so loses 2.5 ms.
  const Lane lane{1, {{0, {0}}, {1, {1}}}};
  const LaneScore score = score_lane(two_operators(false), lane);
  EXPECT_DOUBLE_EQ(score.latency_ms, 12.5);
  EXPECT_EQ(score.task_ms, std::vector({12.5, 5.0}));
  EXPECT_DOUBLE_EQ(timeline(two_operators(false), lane, 1).front().end_ms, 12.5);

  EXPECT_DOUBLE_EQ(score_lane(two_operators(true), lane).latency_ms, 14);
}

TEST(Contention, SlowsAPipelineButNotAFrameThatIsAloneInIt) {
  const Prediction predicted = predict(two_operators(true), {{{2, {{0, {0}, 0}, {1, {1}, 1}}}}});
  EXPECT_NEAR(predicted.fps, 1000 / 12.5, 1e-6);
  EXPECT_DOUBLE_EQ(predicted.unloaded_latency_ms, 14);
}

TEST(Contention, SlowsReplicasByEachOthersPressure) {
  const CostTable table = two_operators(true);
  const Prediction predicted =
      predict(table, {{uncut_lane(table.dag, 0), uncut_lane(table.dag, 1)}});
  EXPECT_DOUBLE_EQ(predicted.fps, 1000 / (14 * 2.0) + 1000 / (14 * 1.25));
  EXPECT_DOUBLE_EQ(predicted.unloaded_latency_ms, 14);
}

TEST(Contention, LeavesEveryTaskBetweenItsTimeAloneAndAmongAllOthers) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    CostTable table = random_table(5 * seed + 1, 12);
    const Lane lane = random_lane(random, 12, indices(table.processor_count()));
    const double uncontended_ms = std::ranges::max(unit_loads_ms(table, lane));
    for (Processor& processor : table.processors) processor.contention.sensitivity = 0.2;

    const LaneScore score = score_lane(table, lane);
    EXPECT_GE(score.period_ms, uncontended_ms) << seed;
    for (int t = 0; t < isize(lane.tasks); ++t) {
      const double alone_ms = task_duration_ms(table, lane.tasks[t]);
      const int others = table.unit_count() - isize(table.units[lane.tasks[t].processor]);
      EXPECT_GE(score.task_ms[t], alone_ms - 1e-6) << seed;
      EXPECT_LE(score.task_ms[t], alone_ms * (1 + 0.2 * others) + 1e-6) << seed;
    }
  }
}

TEST(Contention, KeepsTheSearchFromBranchesThatOnlyGetInEachOthersWay) {
  CostTable table = two_operators(false);
  for (Processor& processor : table.processors) processor.contention = {.sensitivity = 3};
  const SearchResult found = search(table, search_options("auto", "auto", 5, {}, {}, {}));
  EXPECT_DOUBLE_EQ(found.front.front().predicted.latency_ms, 14);
  EXPECT_EQ(found.front.size(), 1);
}

}  // namespace
}  // namespace parapipe
