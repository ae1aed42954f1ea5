#include "schedule/simulate.h"

#include <gtest/gtest.h>

#include "formats/validate.h"
#include "schedule/dispatcher.h"
#include "tables.h"

namespace parapipe {
namespace {

CostTable detector() {
  return table_from(R"("idle_w": 2.2,
    "processors": [{"name": "big", "units": ["cpu2", "cpu3"], "task_ms": 0.01}, {"name": "gpu"}],
    "links": [{"from": "gpu", "to": "big", "fixed_ms": 0.3, "ms_per_mb": 0.2, "mj_per_mb": 0.5}],
    "operators": [{"name": "conv1", "ms": {"big": 5.1, "gpu": 4.0}, "mj": {"big": 18.0, "gpu": 5.0}},
                  {"name": "nms", "ms": {"big": 0.4}, "mj": {"big": 1.1}}],
    "edges": [{"from": "conv1", "to": "nms", "bytes": 1000000}])");
}

TEST(Simulate, APipelineQueuesBehindItsSlowestStage) {
  const Prediction predicted = predict(detector(), {{{2, {{1, {0}, 0}, {0, {1}, 1}}}}});
  EXPECT_NEAR(predicted.latency_ms, 8.0, 1e-9);
  EXPECT_NEAR(predicted.unloaded_latency_ms, 4.91, 1e-9);
  EXPECT_NEAR(predicted.fps, 250.0, 1e-9);
  EXPECT_NEAR(predicted.energy_mj.value(), 15.4, 1e-9);
}

TEST(Simulate, ReplicasAddTheirRatesAndHaveTheSlowestLatency) {
  const CostTable table = table_from(R"("processors": [{"name": "a"}, {"name": "b"}],
    "operators": [{"name": "x", "ms": {"a": 4, "b": 10}}])");
  const Prediction predicted =
      predict(table, {{uncut_lane(table.dag, 0), uncut_lane(table.dag, 1)}});
  EXPECT_DOUBLE_EQ(predicted.fps, 350);
  EXPECT_DOUBLE_EQ(predicted.latency_ms, 10);
  EXPECT_DOUBLE_EQ(predicted.unloaded_latency_ms, 4);
  EXPECT_FALSE(predicted.energy_mj);
}

TEST(Simulate, AUnitFillsItsGapOnlyIfItServesTwoStages) {
  const CostTable table = table_from(R"("processors": [{"name": "a"}, {"name": "b"}],
    "operators": [{"name": "x", "ms": {"a": 1}}, {"name": "y", "ms": {"b": 2}}, {"name": "z", "ms": {"a": 1}}],
    "edges": [{"from": "x", "to": "y", "bytes": 0}, {"from": "y", "to": "z", "bytes": 0}])");
  EXPECT_DOUBLE_EQ(predict(table, {{{3, {{0, {0}, 0}, {1, {1}, 0}, {0, {2}, 0}}}}}).fps, 250);
  EXPECT_DOUBLE_EQ(predict(table, {{{3, {{0, {0}, 0}, {1, {1}, 0}, {0, {2}, 1}}}}}).fps, 500);
}

TEST(Dispatcher, AWaitingTeamHoldsItsFreeUnits) {
  const PlanScope scope({"x", "y", "z"}, Dag(3, {}),
                        {{"a", "", {"a"}}, {"team", "", {"a", "b"}}, {"b", "", {"b"}}});
  const Lane lane{1, {{0, {0}, 0}, {1, {1}, 1}, {2, {2}, 2}}};
  Dispatcher dispatcher(lane, task_graph(lane.tasks, scope.dag), scope);
  dispatcher.admit();
  for (int task = 0; task < 3; ++task) {
    std::vector<int> started;
    dispatcher.dispatch([&](Job job) { started.push_back(job.task); });
    EXPECT_EQ(started, std::vector{task});
    EXPECT_EQ(dispatcher.finish({0, task}), task == 2);
  }
}

TEST(Links, FewerStarsWinAndThenTheFirstListed) {
  const CostTable table = table_from(R"("processors": [{"name": "a"}, {"name": "b"}, {"name": "c"}],
    "links": [{"from": "*", "to": "*", "fixed_ms": 1}, {"from": "*", "to": "b", "fixed_ms": 2},
              {"from": "a", "to": "*", "fixed_ms": 3}, {"from": "c", "to": "b", "fixed_ms": 4},
              {"from": "c", "to": "b", "fixed_ms": 5}],
    "operators": [{"name": "x", "ms": {"a": 1}}])");
  EXPECT_EQ(table.delay_ms(0, 1, 0), 2);
  EXPECT_EQ(table.delay_ms(0, 2, 0), 3);
  EXPECT_EQ(table.delay_ms(2, 1, 0), 4);
  EXPECT_EQ(table.delay_ms(1, 0, 0), 1);
  EXPECT_EQ(table.delay_ms(0, 0, 0), 0);
}

TEST(Validate, NamesEachBrokenRule) {
  const auto problem = [](const std::vector<Lane>& lanes) {
    return find_fault(Plan{lanes}, detector()).value_or(PlanFault{}).problem;
  };
  const Lane whole{1, {{0, {0, 1}, 0}}};
  EXPECT_EQ(problem({whole}), "");
  EXPECT_EQ(problem({whole, whole}), "lanes share no unit, but lanes[0] also uses 'cpu2'");
  EXPECT_EQ(problem({{1, {{0, {0}, 0}}}}), "a lane must run every operator; this one lacks 'nms'");
  EXPECT_EQ(problem({{1, {{0, {0, 1}, 0}, {1, {0}, 0}}}}), "operator 'conv1' is in the lane twice");
  EXPECT_EQ(problem({{1, {{0, {1}, 0}, {1, {0}, 0}}}}),
            "operator 'nms' needs 'conv1', which is listed later");
  EXPECT_EQ(problem({{1, {{1, {0, 1}, 0}}}}), "processor 'gpu' cannot run operator 'nms'");
}

}  // namespace
}  // namespace parapipe
