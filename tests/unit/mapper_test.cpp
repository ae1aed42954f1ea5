#include "planner/mappers/mapper.h"

#include <gtest/gtest.h>

#include "formats/validate.h"
#include "planner/mappers/bounds.h"
#include "planner/mappers/calendar.h"
#include "planner/mappers/evaluator.h"
#include "planner/mappers/window.h"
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

double latency_with(const CostTable& table, Mapper mapper, double work_ms = kInfinity) {
  const SearchContext context({}, /*seed=*/0, work_ms, Deadline());
  return latency_of(table, map_operators(table, mapper, context).schedule);
}

TEST(Mappers, GiveThePublishedLatenciesOfTheTenTaskExample) {
  EXPECT_NEAR(latency_with(ten_tasks(), Mapper::kHeft), 80, 1e-9);
  EXPECT_NEAR(latency_with(ten_tasks(), Mapper::kCpop), 86, 1e-9);
  EXPECT_NEAR(latency_with(ten_tasks(), Mapper::kAuto), 73, 1e-9);
  EXPECT_NEAR(latency_with(ten_tasks(), Mapper::kFine), 73, 1e-9);
}

TEST(Mappers, AllGiveValidSchedulesAndOursAreNeverBehindTheirStart) {
  for (unsigned seed = 0; seed < 45; ++seed) {
    SCOPED_TRACE(seed);
    CostTable table = random_table(seed, 60);
    if (seed >= 30) table = with_round_trips(table, seed);
    std::vector<double> latencies;
    for (const int mapper : indices(isize(kMapperNames))) {
      latencies.push_back(latency_with(table, static_cast<Mapper>(mapper), /*work_ms=*/10));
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
    least_ms = std::min(least_ms, time_one_frame(table, tasks).latency_ms);
    return;
  }
  for (int op = 0; op < table.operator_count(); ++op) {
    const auto is_placed = [&](int other) { return (placed >> other & 1U) != 0; };
    if (is_placed(op) || !std::ranges::all_of(table.dag.predecessors(op), is_placed, &Arc::node)) {
      continue;
    }
    for (int p = 0; p < table.processor_count(); ++p) {
      if (!table.can_run(op, p)) continue;
      tasks.push_back({p, {op}, 0});
      try_all(table, tasks, placed | 1U << op, least_ms);
      tasks.pop_back();
      if (tasks.empty() || tasks.back().processor != p || tasks.back().operators.back() > op) {
        continue;
      }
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
  for (unsigned seed = 0; seed < 78; ++seed) {
    SCOPED_TRACE(seed);
    CostTable table = random_table(seed, 6);
    if (seed >= 60) table = with_round_trips(table, seed);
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

TEST(Calendar, FindsTheSameGapsAsTryingEveryStart) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    CostTable table = random_table(seed, 150);
    if (seed % 4 == 0) std::ranges::fill(table.ms[seed], 0);
    std::mt19937 random(seed);
    Calendar calendar(table);
    std::vector<std::pair<int, Interval>> booked;
    for (const int op : indices(table.operator_count())) {
      const int p = below(random, table.processor_count());
      if (!table.can_run(op, p)) continue;

      // All times are whole numbers.
      const double ms = lone_task_ms(table, op, p);
      const int ready_ms = below(random, 600);
      int start_ms = ready_ms;
      const auto is_in_the_way = [&](const auto& other) {
        const auto& [q, run] = other;
        return table.overlap(p, q) && run.end_ms > start_ms && run.start_ms < start_ms + ms;
      };
      while (std::ranges::any_of(booked, is_in_the_way)) ++start_ms;

      const Interval run = calendar.first_gap(p, ready_ms, ms);
      ASSERT_EQ(run.start_ms, start_ms);
      calendar.book(p, run);
      booked.emplace_back(p, run);
    }
  }
}

TEST(Mappers, JoinAVeryWideGraphIntoATaskForEachProcessor) {
  const CostTable table = large_table(60'000, 3, /*is_chain=*/false);
  const Schedule schedule = map_quickly(table, Mapper::kHeft, {});
  EXPECT_LE(schedule.size(), 1 + 3 + 1);
  EXPECT_LT(latency_of(table, schedule), 60'000 * 5 / 3);
}

TEST(Mappers, OnlyMapALargeTableQuicklyOnceTheDeadlineHasPassed) {
  const CostTable table = large_table(20'000, 4, /*is_chain=*/true);
  const SearchContext late(Deadline::in_ms(0));
  const Schedule schedule = map_operators(table, Mapper::kAuto, late).schedule;
  EXPECT_LT(latency_of(table, schedule), 20'000 * 3);
  EXPECT_EQ(late.work_done_ms(), quick_mapping_ms(table, late));
  EXPECT_TRUE(late.was_cut_short());
}

TEST(Mappers, DoNotBuildAProgramThatWouldTakeMoreThanTheirBudget) {
  const auto solves = [](int processors) {
    const SearchContext context({}, /*seed=*/0, /*work_ms=*/50, Deadline());
    return map_operators(large_table(8, processors, false), Mapper::kFine, context).solves.size();
  };
  EXPECT_EQ(solves(3), 1);
  EXPECT_EQ(solves(100), 0);
}

TEST(Bounds, LeaveOutTransfersOnlyIfThereIsNoBudgetForThem) {
  CostTable table = large_table(6000, 30, /*is_chain=*/true);
  double quickest_ms = 0;
  for (const int op : indices(table.operator_count())) quickest_ms += least_operator_ms(table, op);
  for (const int p : indices(30)) std::ranges::fill(table.links[p], Link{.fixed_ms = 1});

  const auto bound_ms = [&](double work_ms) {
    return lower_bounds(table, {{}, /*seed=*/0, work_ms, Deadline()}).latency_ms;
  };
  EXPECT_EQ(bound_ms(1), quickest_ms);
  EXPECT_GT(bound_ms(30), 1.2 * quickest_ms);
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

TEST(Mappers, AvoidARoundTripThatCostsMoreThanRunningSideBySideGains) {
  // Cutting the GPU's work after x lets `side` start early, but then y waits for its round trip.
  const auto with_round_trip = [](int ms_per_mb) {
    return table_from(fmt::format(R"(
      "processors": [{{"name": "gpu", "round_trip_ms_per_mb": {}}}, {{"name": "cpu"}}],
      "operators": [{{"name": "x", "ms": {{"gpu": 1}}}}, {{"name": "y", "ms": {{"gpu": 4}}}},
                    {{"name": "side", "ms": {{"cpu": 4}}}}],
      "edges": [{{"from": "x", "to": "y", "bytes": 1000000}},
                {{"from": "x", "to": "side", "bytes": 0}}])",
                                  ms_per_mb));
  };
  for (const Mapper mapper : {Mapper::kAuto, Mapper::kFine, Mapper::kCoarse}) {
    SCOPED_TRACE(kMapperNames[static_cast<int>(mapper)]);
    EXPECT_EQ(latency_with(with_round_trip(1), mapper), 1 + 1 + 4);
    EXPECT_EQ(latency_with(with_round_trip(9), mapper), 1 + 4 + 4);
  }
}

TEST(Baselines, HeftCountsARoundTripOnlyWhereItWillCutATask) {
  const auto table_with = [](const std::string& more_operators, const std::string& more_edges) {
    return table_from(fmt::format(R"(
      "processors": [{{"name": "gpu", "round_trip_ms_per_mb": 9}}, {{"name": "cpu"}}, {{"name": "dsp"}}],
      "operators": [{{"name": "x", "ms": {{"gpu": 1}}}}, {{"name": "y", "ms": {{"gpu": 4, "cpu": 5}}}}{}],
      "edges": [{{"from": "x", "to": "y", "bytes": 1000000}}{}])",
                                  more_operators, more_edges));
  };
  EXPECT_EQ(latency_with(table_with("", ""), Mapper::kHeft), 1 + 4);

  const CostTable forked = table_with(R"(, {"name": "side", "ms": {"dsp": 4}})",
                                      R"(, {"from": "x", "to": "side", "bytes": 0})");
  EXPECT_EQ(latency_with(forked, Mapper::kHeft), 1 + 5);
}

/// A table on which every processor runs every operator, and a schedule of it. Half of the tables
/// have round trips.
struct RandomSchedule {
  explicit RandomSchedule(unsigned number) : random(number) {
    const unsigned seed = number % 5 == 0 ? number + 1001 : number;
    table = random_table(seed, 20);
    if (number / 6 % 2 == 1) table = with_round_trips(table, seed);
    schedule = random_lane(random, 20, indices(table.processor_count())).tasks;
    for (Task& task : schedule) task.stage = 0;
  }

  std::mt19937 random;
  CostTable table;
  Schedule schedule;
};

TEST(CostModel, OnePassGivesTheSimulatorsTimesAndJoiningNeverSlows) {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    SCOPED_TRACE(seed);
    const auto [random, table, schedule] = RandomSchedule(seed);
    const double simulated_ms = latency_of(table, schedule);

    const Timing timing = time_one_frame(table, schedule);
    EXPECT_NEAR(timing.latency_ms, simulated_ms, 1e-9);
    for (const TaskTime& simulated : timeline(table, {1, schedule}, 1)) {
      EXPECT_NEAR(timing.tasks[simulated.task].start_ms, simulated.start_ms, 1e-9);
      EXPECT_NEAR(timing.tasks[simulated.task].end_ms, simulated.end_ms, 1e-9);
    }
    EXPECT_NEAR(std::ranges::max(remaining_path_ms(table, schedule)), simulated_ms, 1e-9);
    EXPECT_LE(latency_of(table, join_tasks(table, schedule)), simulated_ms + 1e-9);
  }
}

Window window_on(const CostTable& table, Schedule schedule, Segment segment) {
  Window opened;
  improve_segment(table, schedule, segment, 0, {}, [&](const Window& window) {
    opened = window;
    return window.current;
  });
  return opened;
}

/// Gives one operator a random processor, and sometimes swaps two neighbours in the order.
OperatorPlacement changed_at_random(OperatorPlacement placement, const CostTable& table,
                                    std::mt19937& random) {
  const int size = table.operator_count();
  placement.processor_of[below(random, size)] = below(random, table.processor_count());

  const int at = below(random, size - 1);
  std::vector<int>& order = placement.order;
  if (!leads_to(table.dag, order[at], order[at + 1])) std::swap(order[at], order[at + 1]);
  return placement;
}

TEST(CostModel, TheAnnealersTimesAreTheSimulators) {
  for (unsigned seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    auto [random, table, schedule] = RandomSchedule(seed);
    const Segment segment = seed % 4 < 2 ? Segment{0, 20} : Segment{4, 15};
    const Window window = window_on(table, schedule, segment);
    std::vector<int> operators;
    for (const Task& task : tasks_in(schedule, segment)) {
      operators.insert(operators.end(), task.operators.begin(), task.operators.end());
    }

    Evaluator evaluator(window, 0);
    OperatorPlacement current = placement_of(window.current, window.table.operator_count());
    evaluator.evaluate(current);
    for (int move = 0; move < 30; ++move) {
      const OperatorPlacement trial = changed_at_random(current, window.table, random);
      const Schedule tasks = Evaluator(window, 0).schedule_of(trial);
      const double window_ms = latency_ms(window, tasks);

      // A path that goes past the window may be longer than any through it.
      const Schedule whole = with_tasks(
          schedule, segment, expand(tasks, singly(operators), indices(table.processor_count())));
      const double simulated_ms = latency_of(table, whole);
      ASSERT_LE(window_ms, simulated_ms + 1e-9);
      if (segment.begin == 0) {
        ASSERT_NEAR(window_ms, simulated_ms, 1e-9);
      }

      // Timing only what has changed gives the same, and a limit that is met never stops it.
      const auto cost = evaluator.evaluate_change(current, trial, window_ms + 1e-9);
      ASSERT_TRUE(cost);
      ASSERT_NEAR(cost->ms, window_ms, 1e-9);
      if (below(random, 2) == 0) {
        evaluator.accept();
        current = trial;
      }
    }
  }
}

TEST(CostModel, AWindowOfOneSubgraphSeesTheSimulatorsLatency) {
  for (unsigned seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    auto [random, table, schedule] = RandomSchedule(seed);
    // Every path goes through the window, because operators 5 and 14 are made cut vertices.
    std::vector<Edge> edges = table.dag.edges();
    for (int op = 0; op < 20; ++op) {
      for (const int cut : {5, 14}) {
        if (op != cut) edges.push_back({std::min(op, cut), std::max(op, cut), 1e6});
      }
    }
    std::erase_if(edges, [](const Edge& edge) {
      return (edge.from < 5 && edge.to > 5) || (edge.from < 14 && edge.to > 14);
    });
    table.dag = Dag(20, edges);

    const Segment segment{5, 15};
    const Window window = window_on(table, schedule, segment);
    const Schedule cut = with_tasks(schedule, segment, tasks_in(schedule, segment));
    EXPECT_NEAR(latency_ms(window, window.current), latency_of(table, cut), 1e-9);
  }
}

}  // namespace
}  // namespace parapipe
