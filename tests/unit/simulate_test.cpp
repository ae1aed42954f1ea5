#include "schedule/simulate.h"

#include <gtest/gtest.h>

#include "formats/validate.h"
#include "schedule/copies.h"
#include "schedule/cost_model.h"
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

TEST(Simulate, ARoundTripDelaysOnlyAnEdgeBetweenTwoTasksOfOneProcessor) {
  const CostTable table = table_from(R"(
    "processors": [{"name": "gpu", "round_trip_ms_per_mb": 0.5}, {"name": "cpu"}],
    "operators": [{"name": "x", "ms": {"gpu": 1}}, {"name": "y", "ms": {"gpu": 2, "cpu": 2}}],
    "edges": [{"from": "x", "to": "y", "bytes": 3000000}])");
  EXPECT_DOUBLE_EQ(predict(table, {{{1, {{0, {0, 1}, 0}}}}}).latency_ms, 3);
  EXPECT_DOUBLE_EQ(predict(table, {{{1, {{0, {0}, 0}, {1, {1}, 0}}}}}).latency_ms, 3);
  EXPECT_DOUBLE_EQ(predict(table, {{{1, {{0, {0}, 0}, {0, {1}, 0}}}}}).latency_ms, 4.5);

  // It occupies no unit, so other frames can use the GPU meanwhile.
  EXPECT_NEAR(predict(table, {{{3, {{0, {0}, 0}, {0, {1}, 1}}}}}).fps, 1000.0 / 3, 1e-6);
}

TEST(Simulate, EachTaskPaysForAJoinUnlessItWaitsForOneOfItsEngineThatMadeIt) {
  // x is split in two and read whole by y and z. Its join costs 1 ms on a and 4 ms on gpu.
  const auto latency_ms = [](bool z_reads_y, const std::vector<Task>& readers,
                             bool per_task = true) {
    const std::string last_edge = z_reads_y ? R"(, {"from": "y", "to": "z", "bytes": 0})" : "";
    CostTable table = table_from(R"(
      "processors": [{"name": "a", "copy_ms_per_mb": 1},
                     {"name": "gpu", "engine": "other", "copy_ms_per_mb": 4}],
      "operators": [
        {"name": "x", "ms": {"a": 100}, "divides": [{"axis": 0, "size": 2}]},
        {"name": "y", "ms": {"a": 20, "gpu": 20}}, {"name": "z", "ms": {"a": 30, "gpu": 30}}],
      "edges": [{"from": "x", "to": "y", "bytes": 1000000},
                {"from": "x", "to": "z", "bytes": 1000000})" +
                                 last_edge + "]");
    table.copies_per_task = per_task;
    Lane lane{1, {{0, {3, 4}, 0}}, {{0, 0, {{"x#0", {0, 1}}, {"x#1", {1, 2}}}}}};
    lane.tasks.insert(lane.tasks.end(), readers.begin(), readers.end());
    return predict(table, {{lane}}).latency_ms;
  };
  const Task y_on_a{0, {1}};
  const Task z_on_a{0, {2}};
  const Task y_on_gpu{1, {1}};
  const Task z_on_gpu{1, {2}};
  EXPECT_DOUBLE_EQ(latency_ms(false, {{0, {1, 2}}}), 150 + 1) << "once within a task";
  EXPECT_DOUBLE_EQ(latency_ms(false, {y_on_a, z_on_a}), 150 + 1 + 1) << "z does not depend on y";
  EXPECT_DOUBLE_EQ(latency_ms(true, {y_on_a, z_on_a}), 150 + 1) << "z takes y's copy";
  EXPECT_DOUBLE_EQ(latency_ms(true, {y_on_a, z_on_gpu}), 150 + 1 + 4) << "another engine";
  EXPECT_DOUBLE_EQ(latency_ms(true, {y_on_gpu, z_on_gpu}), 150 + 4) << "at the reader's rate";
  EXPECT_DOUBLE_EQ(latency_ms(false, {y_on_a, z_on_a}, /*per_task=*/false), 150 + 1);
}

TEST(Simulate, ChargesEachOfManyCopiesToTheReadersThatFollowNoOtherReader) {
  constexpr int kSize = 300;
  std::mt19937 random(1);
  GraphWithParts graph{PlanScope({}, random_dag(random, kSize, 15), {{"a", "", {"a"}}})};
  std::vector<Task> tasks;
  for (const int op : indices(kSize)) {
    tasks.push_back({0, {op}});
    graph.copies.push_back({{.source = op / 3 + below(random, 4), .bytes = 1}});
  }

  std::vector<double> expected(kSize, 1);
  for (const int op : indices(kSize)) {
    for (const int earlier : indices(op)) {
      const bool is_same = graph.copies[earlier][0].source == graph.copies[op][0].source;
      if (is_same && leads_to(graph.scope.dag, earlier, op)) expected[op] = 0;
    }
  }
  EXPECT_GT(std::ranges::count(expected, 0), 20);
  EXPECT_EQ(bytes_copied_per_task(graph, tasks), expected);
}

TEST(Simulate, RunsALaneInWhichThousandsOfTasksWaitAtOnce) {
  const CostTable table = large_table(50'000, 2, /*is_chain=*/false);
  Lane lane;
  for (const int op : indices(table.operator_count())) lane.tasks.push_back({0, {op}, op});
  EXPECT_DOUBLE_EQ(score_lane(table, lane).latency_ms, unit_loads_ms(table, lane)[0]);
}

TEST(CostTableFile, ChargesCopiesPerTaskOnlyIfItSaysSo) {
  CostTable table = table_from(R"("processors": [{"name": "a"}],
    "operators": [{"name": "x", "ms": {"a": 1}, "divides": [{"axis": 0, "size": 2}]}])");
  EXPECT_FALSE(table.copies_per_task);
  for (const bool per_task : {false, true}) {
    table.copies_per_task = per_task;
    const JsonValue written = JsonValue::parse(cost_table_text(table), "test");
    EXPECT_EQ(read_cost_table(written).copies_per_task, per_task);
  }
}

TEST(CostTableFile, WritesRoundTripsAndTakesPartsOnlyWhereTheyDifferFromTheDefault) {
  const CostTable table = table_from(R"("processors": [
      {"name": "cpu"}, {"name": "named", "engine": "onnxruntime"},
      {"name": "engine", "engine": "other"}, {"name": "device", "device": "npu"},
      {"name": "willing", "engine": "other", "takes_parts": true, "round_trip_ms_per_mb": 0.25},
      {"name": "unwilling", "takes_parts": false}],
    "operators": [{"name": "x", "ms": {"cpu": 1}}])");
  const std::string text = cost_table_text(table);
  const CostTable reread = read_cost_table(JsonValue::parse(text, "test"));

  const std::vector<bool> expected = {true, true, false, false, true, false};
  for (int p = 0; p < isize(expected); ++p) {
    EXPECT_EQ(table.processors[p].takes_parts, expected[p]) << p;
    EXPECT_EQ(reread.processors[p].takes_parts, expected[p]) << p;
    EXPECT_EQ(reread.processors[p].round_trip_ms_per_mb, p == 4 ? 0.25 : 0) << p;
  }

  const JsonValue document = JsonValue::parse(text, "test");
  const std::vector<JsonValue> written = document["processors"].items();
  for (int p = 0; p < isize(written); ++p) {
    EXPECT_EQ(written[p].find("takes_parts").has_value(), p >= 4) << p;
    EXPECT_EQ(written[p].find("round_trip_ms_per_mb").has_value(), p == 4) << p;
  }
}

TEST(CostTableFile, RefusesABadRoundTripOrTakesParts) {
  for (const std::string field : {R"("round_trip_ms_per_mb": -1)", R"("takes_parts": "yes")"}) {
    EXPECT_THROW(table_from(R"("operators": [{"name": "x", "ms": {"a": 1}}],
                               "processors": [{"name": "a", )" +
                            field + "}]"),
                 InputError)
        << field;
  }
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
  EXPECT_EQ(transfer_ms(table, 0, 1, {}), 2);
  EXPECT_EQ(transfer_ms(table, 0, 2, {}), 3);
  EXPECT_EQ(transfer_ms(table, 2, 1, {}), 4);
  EXPECT_EQ(transfer_ms(table, 1, 0, {}), 1);
  EXPECT_EQ(transfer_ms(table, 0, 0, {}), 0);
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
