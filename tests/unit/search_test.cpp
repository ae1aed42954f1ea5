#include "planner/search.h"

#include <gtest/gtest.h>

#include "planner/front.h"
#include "tables.h"

namespace parapipe {
namespace {

/// Two heavy operators in a row, and then two side by side. A team is quick only on the first two.
CostTable stem_and_branches() {
  return table_from(R"(
    "processors": [{"name": "a"}, {"name": "b"}, {"name": "team", "units": ["a", "b"]}],
    "operators": [{"name": "s1", "ms": {"a": 10, "b": 10, "team": 6}},
                  {"name": "s2", "ms": {"a": 10, "b": 10, "team": 6}},
                  {"name": "left", "ms": {"a": 5, "b": 5, "team": 4}},
                  {"name": "right", "ms": {"a": 5, "b": 5, "team": 4}}],
    "edges": [{"from": "s1", "to": "s2", "bytes": 0}, {"from": "s2", "to": "left", "bytes": 0},
              {"from": "s2", "to": "right", "bytes": 0}])");
}

TEST(Search, UsesATeamOnTheStemBranchesAfterItAndReplicasForFrameRate) {
  const std::vector<Plan> front = search(stem_and_branches(), {}).front;
  ASSERT_EQ(front.size(), 2);
  EXPECT_NEAR(front[0].predicted.latency_ms, 6 + 6 + 5, 1e-9);
  EXPECT_NEAR(front[1].predicted.fps, 2000.0 / 30, 1e-6);
  EXPECT_NEAR(front[1].predicted.latency_ms, 30, 1e-6);
  EXPECT_EQ(front[1].lanes.size(), 2);
}

TEST(Search, PipelinesProcessorsThatAreGoodAtDifferentThings) {
  const CostTable table = table_from(R"("processors": [{"name": "a"}, {"name": "b"}],
    "operators": [{"name": "x", "ms": {"a": 2, "b": 9}}, {"name": "y", "ms": {"a": 9, "b": 2}}],
    "edges": [{"from": "x", "to": "y", "bytes": 0}])");
  const std::vector<Plan> front = search(table, {}).front;
  ASSERT_EQ(front.size(), 1);
  EXPECT_NEAR(front[0].predicted.latency_ms, 4, 1e-9);
  EXPECT_NEAR(front[0].predicted.fps, 500, 1e-9);
}

TEST(Search, KeepsToTheLimitsOrGivesTheNearestPlan) {
  const std::vector<Plan> fast = search(stem_and_branches(), {.limits = {.min_fps = 62}}).front;
  ASSERT_EQ(fast.size(), 1);
  EXPECT_GE(fast[0].predicted.fps, 62);

  const Limits impossible{.max_latency_ms = 10};
  const SearchResult none = search(stem_and_branches(), {.limits = impossible});
  EXPECT_TRUE(none.front.empty());
  EXPECT_EQ(impossible.misses(none.nearest.value().predicted), "17 ms is over --max-latency 10");
}

TEST(Search, EachModeKeepsToItsShape) {
  for (const unsigned seed : {1U, 4U, 7U}) {  // three separate units
    SCOPED_TRACE(seed);
    const CostTable table = random_table(seed, 24);
    for (const Mode mode :
         {Mode::kPipeOnly, Mode::kParaOnly, Mode::kHybridLatency, Mode::kHybridThroughput}) {
      const std::vector<Plan> front = search(table, {.mode = mode, .mapper = Mapper::kHeft}).front;
      ASSERT_FALSE(front.empty());
      for (const Plan& plan : front) {
        ASSERT_EQ(plan.lanes.size(), 1);
        const Lane& lane = plan.lanes[0];
        std::vector<UnitSet> stages(lane.stage_count());
        for (const Task& task : lane.tasks) stages[task.stage] |= table.unit_sets[task.processor];
        size_t units = 0;
        for (const UnitSet& stage : stages) units += stage.count();
        EXPECT_EQ(units, units_of(lane, table).count()) << "stages share a unit";
        if (mode == Mode::kPipeOnly) {
          EXPECT_EQ(units, stages.size());
        } else if (mode == Mode::kParaOnly) {
          EXPECT_EQ(stages.size(), 1);
        } else {
          EXPECT_GT(stages.size(), 1);
          EXPECT_GT(units, stages.size());
        }
      }
    }
  }
}

TEST(Search, GivesAnUndominatedFrontOnAnyTableHoweverShortTheTime) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    const CostTable table = random_table(seed, 1 + static_cast<int>(seed));
    const auto front =
        predictions_of(search(table, {.deadline = Deadline::in_ms(seed % 2 * 150)}).front);
    ASSERT_FALSE(front.empty());
    for (const Prediction& a : front) {
      for (const Prediction& b : front) {
        EXPECT_TRUE(&a == &b || a.latency_ms > b.latency_ms || a.fps < b.fps ||
                    a.energy_mj > b.energy_mj);
      }
    }
  }
}

TEST(Front, ThinningKeepsTheEnds) {
  std::vector<Prediction> points;
  for (const int i : indices(100)) points.push_back({1.0 + i, 0, 1.0 + i, i == 37 ? 1.0 : 2.0});
  const std::vector<int> kept = thin(points, 5);
  EXPECT_EQ(kept.size(), 5);
  for (const int end : {0, 37, 99}) EXPECT_TRUE(contains(kept, end)) << end;
}

}  // namespace
}  // namespace parapipe
