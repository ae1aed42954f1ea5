#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "schedule/simulate.h"
#include "tables.h"
#include "tuner/choice.h"
#include "tuner/correction.h"
#include "tuner/planning.h"
#include "tuner/profile/contention.h"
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

/// A chain of 40 operators, on two twin cores and their team, with a second engine on each core
/// that is quicker for every other operator.
CostTable chain_on_two_engines() {
  constexpr int kOperators = 40;
  std::vector<std::string> operators;
  std::vector<std::string> edges;
  for (int op = 0; op < kOperators; ++op) {
    operators.push_back(fmt::format(
        R"({{"name": "{0}", "ms": {{"a": 0.5, "b": 0.5, "team": 0.26, "A": {1}, "B": {1}}}}})", op,
        op % 2 == 0 ? 0.3 : 0.7));
    if (op > 0)
      edges.push_back(fmt::format(R"({{"from": "{}", "to": "{}", "bytes": 0}})", op - 1, op));
  }
  return table_from(fmt::format(R"(
    "processors": [{{"name": "a", "task_ms": 0.001}}, {{"name": "b", "task_ms": 0.001}},
                   {{"name": "team", "units": ["a", "b"], "task_ms": 0.01}},
                   {{"name": "A", "units": ["a"], "engine": "ncnn", "task_ms": 0.001}},
                   {{"name": "B", "units": ["b"], "engine": "ncnn", "task_ms": 0.001}}],
    "links": [{{"from": "*", "to": "*", "fixed_ms": 0.002}}],
    "operators": [{}], "edges": [{}])",
                                fmt::join(operators, ","), fmt::join(edges, ",")));
}

/// Tasks of `length` operators, on the processors by turns.
Lane by_turns(const CostTable& table, const std::vector<int>& processors, int length) {
  Lane lane;
  for (int op = 0; op < table.operator_count(); ++op) {
    if (op % length == 0) lane.tasks.push_back({processors[op / length % processors.size()]});
    lane.tasks.back().operators.push_back(op);
  }
  return lane;
}

ScoredPlan measured_on(const CostTable& real, const Plan& plan, int trials) {
  const Prediction figures = predict(real, plan);
  return {"", plan,
          Measurement{.latency_ms = figures.latency_ms, .fps = figures.fps, .trials = trials}};
}

TEST(Correction, PredictsOtherPlansWhenCutsCostFarMoreThanProfilingFound) {
  const CostTable profiled = chain_on_two_engines();
  CostTable real = profiled;
  for (Processor& processor : real.processors) processor.task_ms += 0.1;

  const auto uncut = [&](int p) { return uncut_lane(profiled.dag, p); };
  const CostTable table = corrected_by_plans(
      profiled,
      {measured_on(real, {{uncut(0)}}, 1), measured_on(real, {{uncut(3)}}, 1),
       measured_on(real, {{by_turns(real, {4, 1}, 1)}}, 20),
       measured_on(real, {{by_turns(real, {4, 2}, 1)}}, 20),
       measured_on(real, {{by_turns(real, {3, 0}, 1), by_turns(real, {4, 1}, 1)}}, 20)},
      {});

  for (const Lane& lane :
       {uncut(1), uncut(2), by_turns(real, {0, 1}, 20), by_turns(real, {0, 1}, 2)}) {
    const double ms = predict(real, {{lane}}).latency_ms;
    EXPECT_NEAR(predict(table, {{lane}}).latency_ms, ms, 0.03 * ms) << lane.tasks.size();
  }
}

TEST(Correction, KeepsTwinsAlikeThoughOneWasSlowForAWhile) {
  const CostTable profiled = chain_on_two_engines();
  CostTable for_a_while = profiled;
  for (const int op : indices(profiled.operator_count())) for_a_while.ms[op][1] *= 1.15;

  const Lane on_a = uncut_lane(profiled.dag, 0);
  const Lane on_b = uncut_lane(profiled.dag, 1);
  const CostTable table = corrected_by_plans(
      profiled, {measured_on(for_a_while, {{on_a}}, 5), measured_on(for_a_while, {{on_b}}, 5)}, {});
  EXPECT_NEAR(predict(table, {{on_a}}).latency_ms, predict(table, {{on_b}}).latency_ms, 0.01);
  EXPECT_GT(predict(table, {{on_a}}).latency_ms, 1.03 * predict(profiled, {{on_a}}).latency_ms);
}

TEST(Correction, TakesBackContentionThatOnlyProfilingSaw) {
  const CostTable real = chain_on_two_engines();
  CostTable profiled = real;
  for (Processor& processor : profiled.processors) processor.contention.sensitivity = 0.4;

  const auto uncut = [&](int p) { return uncut_lane(real.dag, p); };
  const CostTable table = corrected_by_plans(
      profiled,
      {measured_on(real, {{uncut(0)}}, 1), measured_on(real, {{uncut(2)}}, 4),
       measured_on(real, {{uncut(3)}}, 1), measured_on(real, {{uncut(3), uncut(4)}}, 10)},
      {});

  for (const Plan& plan : {Plan{{uncut(1)}}, Plan{{uncut(0), uncut(1)}}}) {
    const double fps = predict(real, plan).fps;
    EXPECT_NEAR(predict(table, plan).fps, fps, 0.06 * fps) << plan.lanes.size();
  }
}

TEST(Correction, MendsACoreThatWasDisturbedWhileItWasProfiled) {
  CostTable real = chain_on_two_engines();
  for (const int op : indices(real.operator_count())) real.ms[op][1] *= 2;
  CostTable profiled = real;
  for (const int op : indices(real.operator_count())) profiled.ms[op][0] *= 1.5;

  const auto uncut = [&](int p) { return uncut_lane(real.dag, p); };
  const CostTable table = corrected_by_plans(
      profiled,
      {measured_on(real, {{uncut(0)}}, 3), measured_on(real, {{uncut(2)}}, 4),
       measured_on(real, {{uncut(3)}}, 1), measured_on(real, {{uncut(0), uncut(1)}}, 3)},
      {});
  EXPECT_NEAR(predict(table, {{uncut(0)}}).latency_ms, 20, 2);
}

TEST(Correction, LeavesTheTimesAsTheyAreOnceTheDeadlineHasPassed) {
  const CostTable profiled = table_from(R"(
    "processors": [{"name": "a"}], "operators": [{"name": "x", "ms": {"a": 10}}])");
  const CostTable table =
      corrected_by_lanes(profiled, {{uncut_lane(profiled.dag, 0), {0}, {20}}}, Deadline::in_ms(0));
  EXPECT_EQ(cost_table_text(table), cost_table_text(profiled));
}

TEST(ProfiledContention, IsNotBelievedFarBeyondWhatTheTeamLoses) {
  CostTable table = chain_on_two_engines();  // its team takes 4% more than half a core's time
  EXPECT_EQ(believable_sensitivity(table, {0, 1}, 0.15), 0.15);
  EXPECT_NEAR(believable_sensitivity(table, {0, 1}, 1), 0.04, 0.001);

  // A model that only waits for memory gains nothing from a team, and a team may go unmeasured.
  for (const double ms : {0.5, kInfinity}) {
    for (const int op : indices(table.operator_count())) table.ms[op][2] = ms;
    EXPECT_EQ(believable_sensitivity(table, {0, 1}, 1), 1);
  }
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
