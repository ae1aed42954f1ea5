#include <gtest/gtest.h>

#include "schedule/simulate.h"
#include "tables.h"
#include "tuner/choice.h"
#include "tuner/correction.h"
#include "tuner/planning.h"
#include "tuner/slack.h"

namespace parapipe {
namespace {

TEST(Correction, MovesAProcessorAsFarAsItsTasksCoverTheModel) {
  const CostTable profiled = table_from(R"(
    "processors": [{"name": "a"}, {"name": "b"}],
    "operators": [{"name": "heavy", "ms": {"a": 99, "b": 99}},
                  {"name": "light", "ms": {"a": 1, "b": 1}}],
    "edges": [{"from": "heavy", "to": "light", "bytes": 0}])");
  const Lane lane{1, {{0, {0}}, {1, {1}}}};
  const CostTable table = corrected_by_lanes(profiled, {{lane, {0, 99}, {99, 102}}}, {});
  EXPECT_NEAR(table.ms[0][0], 99, 1);
  EXPECT_LT(table.ms[0][1], 1.5 * 99);  // though its one task took three times as long
  EXPECT_GT(task_duration_ms(table, lane.tasks[1]), 1.5);
}

TEST(Correction, MovesEveryProcessorIfTheWholeMachineHasSlowed) {
  const CostTable profiled = table_from(R"(
    "processors": [{"name": "a"}, {"name": "b"}, {"name": "unseen"}],
    "operators": [{"name": "x", "ms": {"a": 10, "b": 20, "unseen": 30}}])");
  const CostTable table = corrected_by_lanes(
      profiled,
      {{uncut_lane(profiled.dag, 0), {0}, {13}}, {uncut_lane(profiled.dag, 1), {0}, {26}}}, {});
  for (const int p : indices(3)) EXPECT_NEAR(table.ms[0][p] / profiled.ms[0][p], 1.3, 0.01);
}

TEST(Correction, PutsWhatOnlyPlansWithManyChangesLoseIntoTheirOverheads) {
  const CostTable profiled = table_from(R"(
    "processors": [{"name": "cpu"},
                   {"name": "npu", "kind": "npu", "task_ms": 1, "border_ms_per_mb": 1}],
    "operators": [{"name": "first", "ms": {"cpu": 5, "npu": 5}},
                  {"name": "second", "ms": {"cpu": 5, "npu": 4}}],
    "edges": [{"from": "first", "to": "second", "bytes": 0}])");
  const std::vector<std::pair<Plan, double>> latencies_ms = {
      {{{uncut_lane(profiled.dag, 0)}}, 10},
      {{{uncut_lane(profiled.dag, 1)}}, 10},
      {{{Lane{1, {{0, {0}}, {1, {1}}}}}}, 13}};
  std::vector<ScoredPlan> measured = {{"defaults", {}, Measurement{.fps = 1, .trials = 50}}};
  for (const auto& [plan, ms] : latencies_ms) {
    ASSERT_EQ(predict(profiled, plan).latency_ms, 10);
    measured.push_back({"", plan, Measurement{.latency_ms = ms, .fps = 1000 / ms, .trials = 50}});
  }

  const CostTable table = corrected_by_plans(profiled, measured, {});
  for (const auto& [plan, ms] : latencies_ms) {
    EXPECT_NEAR(predict(table, plan).latency_ms, ms, 0.05 * ms);
  }
}

TEST(Correction, LeavesTheTimesAsTheyAreOnceTheDeadlineHasPassed) {
  const CostTable profiled = table_from(R"(
    "processors": [{"name": "a"}], "operators": [{"name": "x", "ms": {"a": 10}}])");
  const CostTable table =
      corrected_by_lanes(profiled, {{uncut_lane(profiled.dag, 0), {0}, {20}}}, Deadline::in_ms(0));
  EXPECT_EQ(cost_table_text(table), cost_table_text(profiled));
}

TEST(Slack, OnePipelineKeepsItsRateWhenTheCoreIsAQuarterSlower) {
  // The NPU lacks the last of 100 operators in a row, and takes a third of the core's time.
  constexpr int kOperators = 100;
  std::vector<std::string> names;
  std::vector<Edge> edges;
  for (const int op : indices(kOperators)) {
    names.push_back(fmt::format("n{}", op));
    if (op > 0) edges.push_back({op - 1, op, 1e6});
  }
  const Processor npu{.name = "npu", .kind = "npu", .units = {"npu"}, .border_ms_per_mb = 1};
  CostTable table(PlanScope(names, Dag(kOperators, edges), {{"cpu0", "cpu", {"cpu0"}}, npu}));
  for (const int op : indices(kOperators)) {
    table.ms[op][0] = 3;
    if (op < kOperators - 1) table.ms[op][1] = 1;
  }
  CostTable slower = table;
  for (const int op : indices(kOperators)) slower.ms[op][0] *= 1.25;

  const SearchOptions options = search_options("auto", "auto", 5, {}, {}, {});
  const Plan tight = find_plans(table, options).front.back().plan.value();
  EXPECT_LT(predict(slower, tight).fps, 0.85 * tight.predicted.fps);

  const Plan slack = pipeline_with_slack(table, tight, options).value().plan.value();
  EXPECT_GT(slack.predicted.fps, 0.93 * tight.predicted.fps);
  EXPECT_LT(slack.predicted.latency_ms, 3 * tight.predicted.latency_ms);
  EXPECT_GT(predict(slower, slack).fps, 0.97 * slack.predicted.fps);
}

TEST(Choice, KeepsTheReplicasForThroughputUnlessAPlanLeadsByMoreThanTheSpread) {
  const auto chosen = [](double team_fps, int trials = 5) {
    const Lane lane{1, {{0, {0}}}};
    const Lane other_lane{1, {{1, {0}}}};
    const ScoredPlan team{"team", Plan{{lane}},
                          Measurement{.latency_ms = 10, .fps = team_fps, .trials = trials}};
    const ScoredPlan replicas{"replicas", Plan{{lane, other_lane}},
                              Measurement{.latency_ms = 30, .fps = 100, .spread = 0.1, .trials = 5},
                              "replicas"};
    TuneResult findings{table_from(R"("processors": [{"name": "a"}, {"name": "b"}],
        "operators": [{"name": "op", "ms": {"a": 1, "b": 1}}])")};
    choose_by_measurement({team, replicas}, {}, findings);
    std::map<std::string, std::string> name_of_end;
    for (const ScoredPlan& scored : analyse(findings).front) {
      for (const std::string& end : scored.ends) name_of_end[end] = scored.name;
    }
    EXPECT_EQ(name_of_end.at("latency"), "team");
    return name_of_end.at("throughput");
  };
  EXPECT_EQ(chosen(90), "replicas");
  EXPECT_EQ(chosen(99.9), "replicas");
  EXPECT_EQ(chosen(108), "replicas");
  EXPECT_EQ(chosen(112), "team");

  // Two trials that happen to agree do not show that a plan is steady.
  EXPECT_EQ(chosen(112, 2), "replicas");
  EXPECT_EQ(chosen(120, 2), "team");
}

TEST(Choice, APlanWithOneTrialMustLeadARacedOneByMoreThanLuckWould) {
  const auto chosen = [](double brief_ms) {
    const auto entry = [](const char* name, int processor, double ms, int trials) {
      return ScoredPlan{name, Plan{{Lane{1, {{processor, {0}}}}}},
                        Measurement{.latency_ms = ms, .fps = 1000 / ms, .trials = trials}};
    };
    TuneResult findings{table_from(R"("processors": [{"name": "a"}, {"name": "b"}],
        "operators": [{"name": "op", "ms": {"a": 1, "b": 1}}])")};
    choose_by_measurement({entry("brief", 0, brief_ms, 1), entry("raced", 1, 10, 9)}, {}, findings);
    return findings.front.front().name;
  };
  EXPECT_EQ(chosen(8.5), "raced");
  EXPECT_EQ(chosen(6), "brief");
}

}  // namespace
}  // namespace parapipe
