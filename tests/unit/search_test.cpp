#include "planner/search.h"

#include <gtest/gtest.h>

#include <cmath>

#include "planner/context.h"
#include "planner/front.h"
#include "planner/lane_pool.h"
#include "planner/mappers/polish.h"
#include "planner/timed_lane.h"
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
    // Either the clock or the budget is short.
    SearchOptions options;
    if (seed % 2 == 0) {
      options.deadline = Deadline::in_ms(0);
    } else {
      options.time_limit_s = 0.15;
    }
    const auto front = predictions_of(search(table, options).front);
    ASSERT_FALSE(front.empty());
    for (const Prediction& a : front) {
      for (const Prediction& b : front) {
        EXPECT_TRUE(&a == &b || a.latency_ms > b.latency_ms || a.fps < b.fps ||
                    a.energy_mj > b.energy_mj);
      }
    }
  }
}

std::vector<std::vector<Lane>> lanes_of(const SearchResult& result) {
  std::vector<std::vector<Lane>> lanes;
  lanes.reserve(result.front.size());
  for (const Plan& plan : result.front) lanes.push_back(plan.lanes);
  return lanes;
}

TEST(Search, GivesTheSamePlansForTheSameSeedHoweverFarTheDeadline) {
  for (const unsigned table_seed : {1U, 2U}) {
    SCOPED_TRACE(table_seed);
    const CostTable table = random_table(table_seed, 60);
    // The budget ends every step of this search. The clock never does.
    SearchOptions options{.seed = 1, .time_limit_s = 0.3};
    const SearchResult first = search(table, options);
    EXPECT_FALSE(first.was_cut_short);
    EXPECT_TRUE(first.notes.empty());

    options.deadline = Deadline::in_ms(1e9);
    EXPECT_EQ(lanes_of(search(table, options)), lanes_of(first));
    options.seed = 2;
    EXPECT_NE(lanes_of(search(table, options)), lanes_of(first));
  }
}

/// Operators without edges on three processors, with times that are hard to share out evenly.
CostTable independent_operators(int count) {
  CostTable table = random_table(4, count);
  table.dag = Dag(count, {});
  for (int op = 0; op < count; ++op) std::ranges::fill(table.ms[op], std::sqrt(20.0 + 7 * op));
  return table;
}

TEST(Search, TheBudgetStopsTheSolverAtTheSamePointEveryTime) {
  const CostTable table = independent_operators(14);
  const SearchOptions options{
      .mode = Mode::kParaOnly, .mapper = Mapper::kFine, .time_limit_s = 0.5};
  const SearchResult first = search(table, options);
  const SearchResult second = search(table, options);
  EXPECT_FALSE(first.was_cut_short);
  EXPECT_EQ(first.solves.at(0).status, "Iteration limit reached");
  EXPECT_EQ(first.solves.at(0).bound_ms, second.solves.at(0).bound_ms);
  EXPECT_EQ(lanes_of(first), lanes_of(second));
}

TEST(Search, SaysSoWhenTheClockOrAnInterruptCutsItShort) {
  const CostTable table = random_table(1, 30);
  const SearchResult late = search(table, {.deadline = Deadline::in_ms(0), .time_limit_s = 1000});
  EXPECT_TRUE(late.was_cut_short);
  EXPECT_FALSE(late.front.empty());
  EXPECT_TRUE(late.notes.at(0).starts_with("the time limit cut the search short"));

  request_interrupt();
  const SearchResult interrupted = search(table, {.time_limit_s = 1000});
  withdraw_interrupt();
  EXPECT_TRUE(interrupted.was_cut_short);
  EXPECT_FALSE(interrupted.front.empty());
  EXPECT_TRUE(interrupted.notes.at(0).starts_with("an interrupt cut the search short"));
}

TEST(Search, FinishesOnlyTheEndsOfAFrontThatIsTooLargeForTheLimit) {
  const CostTable table = large_table(20, 8, /*is_chain=*/true);
  SearchOptions options{.time_limit_s = 0.3};
  const std::vector<Plan> all = search(table, options).front;
  ASSERT_GT(all.size(), 2);

  options.settings.prices_ns.finishing_lane = 1e7;  // as if the table were far larger
  const SearchResult found = search(table, options);
  ASSERT_EQ(found.front.size(), 2);
  EXPECT_EQ(found.front.front().lanes, all.front().lanes);
  EXPECT_NEAR(found.front.back().predicted.fps / all.back().predicted.fps, 1, 0.02);
  EXPECT_TRUE(found.notes.at(0).starts_with("the time limit was too short to finish"));
  EXPECT_FALSE(found.was_cut_short);
}

TEST(Search, TakesOnlyTheFirstStepOnALargeTableOnceTheDeadlineHasPassed) {
  std::vector<std::string> steps;
  const Progress progress([&](const std::string& line) { steps.push_back(line); });
  const SearchResult found = search(large_table(30'000, 3, /*is_chain=*/true),
                                    {.deadline = Deadline::in_ms(0), .progress = progress});
  EXPECT_EQ(steps, std::vector<std::string>{"mapping 30002 operators for the least latency"});
  EXPECT_FALSE(found.front.empty());
  EXPECT_TRUE(found.was_cut_short);
}

TEST(Search, GivesEveryModeAPlanOnALargeTableWithNoBudget) {
  const CostTable table = large_table(30'000, 3, /*is_chain=*/false);
  for (const Mode mode : {Mode::kPipeOnly, Mode::kParaOnly, Mode::kHybridThroughput}) {
    const SearchResult found = search(table, {.mode = mode, .time_limit_s = 1e-6});
    ASSERT_FALSE(found.front.empty());
    EXPECT_EQ(found.notes, std::vector<std::string>{});
  }
}

TEST(LanePool, GivesALaneFewerFramesThanItCouldAffordToSimulate) {
  const CostTable table = large_table(5000, 2, /*is_chain=*/true);
  Lane lane{64, {}};
  for (const int op : indices(table.operator_count())) lane.tasks.push_back({op % 2, {op}, op});

  const SearchContext context({}, /*seed=*/0, /*work_ms=*/50, Deadline());
  LanePool pool(table, context);
  pool.add_with_more_frames(lane, context);
  EXPECT_LE(context.work_done_ms(), 50);
  EXPECT_GT(pool.plans(/*replicas=*/false).at(0).lanes.at(0)->lane.frames_in_flight, 1);
}

TEST(Splice, ChangesLaneAtEveryOperatorOfALongChainIfThatPays) {
  CostTable table = large_table(40'000, 2, /*is_chain=*/true);
  for (const int op : indices(table.operator_count())) table.ms[op][op % 2] = 0.5;
  const std::vector<TimedLane> lanes = {with_predicted_times(table, uncut_lane(table.dag, 0)),
                                        with_predicted_times(table, uncut_lane(table.dag, 1))};
  const Lane spliced = splice(table, lanes, {.worthwhile_change = 0});
  EXPECT_EQ(score_lane(table, spliced).latency_ms, 0.5 * table.operator_count());
}

TEST(SearchContext, AffordsWhatFitsInTheWorkAndTheTimeAndAnythingNegligible) {
  const SearchContext context({}, /*seed=*/0, /*work_ms=*/100, Deadline());
  EXPECT_TRUE(context.can_afford(100));
  EXPECT_FALSE(context.can_afford(101));
  EXPECT_TRUE(context.has_time_for(101));
  EXPECT_FALSE(context.was_cut_short());

  const SearchContext late({}, /*seed=*/0, /*work_ms=*/100, Deadline::in_ms(0));
  EXPECT_TRUE(late.can_afford(1));
  EXPECT_FALSE(late.was_cut_short());
  EXPECT_FALSE(late.can_afford(50));
  EXPECT_TRUE(late.was_cut_short());
}

TEST(SearchContext, AShareStopsAtItsPartOfTheWorkAndLeavesTheRest) {
  SearchSettings settings;
  settings.prices_ns.simulated_job = 1e6;
  const SearchContext whole(settings, /*seed=*/0, /*work_ms=*/100, Deadline());
  const SearchContext quarter = whole.share(0.25);

  quarter.charge(&WorkPrices::simulated_job, 24);
  EXPECT_FALSE(quarter.should_stop());
  quarter.charge(&WorkPrices::simulated_job, 1);
  EXPECT_TRUE(quarter.should_stop());
  EXPECT_EQ(whole.work_left_ms(), 75);
  EXPECT_EQ(whole.at_most(1000).work_left_ms(), 75);
  EXPECT_FALSE(whole.was_cut_short());
}

/// Three operators in a row, which all divide by rows. The GPU is best only at the middle one.
CostTable cpus_and_gpu() {
  return table_from(R"(
    "processors": [{"name": "cpu0", "copy_ms_per_mb": 0.25}, {"name": "cpu1", "copy_ms_per_mb": 0.25},
                   {"name": "gpu", "engine": "other", "copy_ms_per_mb": 0.5}],
    "operators": [
      {"name": "first", "ms": {"cpu0": 20, "cpu1": 20, "gpu": 30},
       "divides": [{"by": "rows", "axis": 2, "size": 10}]},
      {"name": "middle", "ms": {"cpu0": 40, "cpu1": 40, "gpu": 5},
       "divides": [{"by": "rows", "axis": 2, "size": 10}]},
      {"name": "last", "ms": {"cpu0": 20, "cpu1": 20, "gpu": 30},
       "divides": [{"by": "rows", "axis": 2, "size": 10}]}],
    "edges": [{"from": "first", "to": "middle", "bytes": 1000000},
              {"from": "middle", "to": "last", "bytes": 1000000}])");
}

TEST(Search, SplitsOperatorsAmongTheCpusWhileAnotherTaskRunsOnTheGpu) {
  const CostTable table = cpus_and_gpu();
  const Plan quickest = search(table, {.time_limit_s = 1}).front.front();
  // Half of the first, its join for the GPU, the middle one, and half of the last.
  EXPECT_NEAR(quickest.predicted.latency_ms, 10 + 0.5 + 5 + 10, 1e-9);

  const Lane& lane = quickest.lanes.at(0);
  ASSERT_EQ(lane.splits.size(), 2);
  for (const Task& task : lane.tasks) {
    const bool is_on_gpu = table.processors[task.processor].name == "gpu";
    for (const int op : task.operators) {
      const bool is_part = op >= table.operator_count();
      EXPECT_NE(is_part, is_on_gpu);
    }
  }
}

TEST(Search, GivesPartsToTheProcessorsThatTakeThemWhateverTheirEngine) {
  const auto latency_ms = [](const std::vector<bool>& takes_parts) {
    CostTable table = cpus_and_gpu();
    for (int p = 0; p < 3; ++p) table.processors[p].takes_parts = takes_parts[p];
    return search(table, {.time_limit_s = 1}).front.front().predicted.latency_ms;
  };
  EXPECT_EQ(latency_ms({true, false, false}), 20 + 5 + 20);
  EXPECT_LT(latency_ms({true, true, true}), latency_ms({true, true, false}));
}

/// The best latency, frame rate and energy on the front.
Prediction best_figures(const CostTable& table, const SearchOptions& options) {
  const std::vector<Prediction> front = predictions_of(search(table, options).front);
  const FrontEnds ends = front_ends(front);
  Prediction best{.latency_ms = front[ends.latency].latency_ms, .fps = front[ends.throughput].fps};
  if (ends.energy != kNone) best.energy_mj = front[ends.energy].energy_mj;
  return best;
}

SearchOptions without(bool SearchSwitches::* technique, SearchOptions options) {
  options.settings.use.*technique = false;
  return options;
}

bool lowers_latency(bool SearchSwitches::* technique, const CostTable& table,
                    const SearchOptions& options) {
  return best_figures(table, options).latency_ms <
         best_figures(table, without(technique, options)).latency_ms;
}

bool raises_frame_rate(bool SearchSwitches::* technique, const CostTable& table,
                       const SearchOptions& options) {
  return best_figures(table, options).fps > best_figures(table, without(technique, options)).fps;
}

TEST(Switches, BranchesSplitsAnnealingAndTheIlpEachLowerTheLatency) {
  const SearchOptions one_stage{.mode = Mode::kParaOnly, .time_limit_s = 1};
  EXPECT_TRUE(lowers_latency(&SearchSwitches::branches, stem_and_branches(), one_stage));
  EXPECT_TRUE(lowers_latency(&SearchSwitches::splits, cpus_and_gpu(), {.time_limit_s = 1}));

  // Either of these two could make up for the other.
  EXPECT_TRUE(lowers_latency(&SearchSwitches::annealing, random_table(7, 40),
                             without(&SearchSwitches::ilp, one_stage)));
  EXPECT_TRUE(std::ranges::any_of(indices(30), [&](int seed) {
    return lowers_latency(&SearchSwitches::ilp, random_table(seed, 6),
                          without(&SearchSwitches::annealing, one_stage));
  }));
}

TEST(Switches, ReplicasSharedUnitsAndRefinementEachRaiseTheFrameRate) {
  const CostTable one_operator = table_from(R"("processors": [{"name": "a"}, {"name": "b"}],
    "operators": [{"name": "x", "ms": {"a": 4, "b": 4}}])");
  EXPECT_TRUE(raises_frame_rate(&SearchSwitches::replicas, one_operator, {.time_limit_s = 1}));

  const CostTable there_and_back = table_from(R"("processors": [{"name": "a"}, {"name": "b"}],
    "operators": [{"name": "x", "ms": {"a": 1}}, {"name": "y", "ms": {"b": 2}}, {"name": "z", "ms": {"a": 1}}],
    "edges": [{"from": "x", "to": "y", "bytes": 0}, {"from": "y", "to": "z", "bytes": 0}])");
  EXPECT_TRUE(
      raises_frame_rate(&SearchSwitches::shared_units, there_and_back, {.time_limit_s = 1}));

  EXPECT_TRUE(std::ranges::any_of(std::vector{1, 4, 7, 13, 16, 19}, [](int seed) {  // three units
    return raises_frame_rate(&SearchSwitches::refinement, random_table(seed, 40),
                             {.mode = Mode::kHybridThroughput, .time_limit_s = 0.2});
  }));
}

TEST(Switches, EnergyFindsAPlanThatNoSearchForSpeedDoes) {
  // Each operator is frugal on the processor that is slow for it.
  const CostTable table = table_from(R"("idle_w": 0.1, "processors": [{"name": "a"}, {"name": "b"}],
    "operators": [{"name": "x", "ms": {"a": 1, "b": 2}, "mj": {"a": 10, "b": 1}},
                  {"name": "y", "ms": {"a": 2, "b": 1}, "mj": {"a": 1, "b": 10}},
                  {"name": "z", "ms": {"a": 1, "b": 2}, "mj": {"a": 10, "b": 1}}],
    "edges": [{"from": "x", "to": "y", "bytes": 0}, {"from": "y", "to": "z", "bytes": 0}])");
  const SearchOptions options{.time_limit_s = 1};
  EXPECT_NEAR(best_figures(table, options).energy_mj.value(), 3 + 0.1 * 4, 1e-9);
  EXPECT_GT(best_figures(table, without(&SearchSwitches::energy, options)).energy_mj.value(), 10);
}

TEST(Switches, RepeatedModulesCopiesAGoodPlacement) {
  // Two equal modules, each of two branches and a join. Only the first starts with both processors.
  CostTable table(PlanScope(std::vector<std::string>(6),
                            Dag(6, {{0, 2}, {1, 2}, {2, 3}, {2, 4}, {3, 5}, {4, 5}}),
                            {{"a", "", {"a"}}, {"b", "", {"b"}}}));
  for (int op = 0; op < 6; ++op) std::ranges::fill(table.ms[op], 1);

  const auto polished_ms = [&](bool repeated_modules) {
    SearchSettings settings;
    settings.use.repeated_modules = repeated_modules;
    // The annealer sees too little at a time, and makes no moves, so it cannot find it by itself.
    settings.annealing.longest_segment = 3;
    settings.annealing.moves_per_cubed_size = 0;
    Schedule schedule = task_for_each(indices(6), {0, 1, 0, 0, 0, 0});
    polish(table, schedule, 0, SearchContext(settings, /*seed=*/0, kInfinity, Deadline()));
    return cost_ms(table, schedule);
  };
  EXPECT_EQ(polished_ms(true), 4);
  EXPECT_EQ(polished_ms(false), 5);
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
