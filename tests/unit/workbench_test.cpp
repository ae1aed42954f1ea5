// Profiling and the benchmark on real pipelines, with made-up readings of memory and of other work.
#include "tuner/workbench.h"

#include <gtest/gtest.h>

#include "onnx/divide.h"
#include "stand_in_gpu.h"
#include "tuner/benchmark.h"
#include "tuner/budget.h"
#include "tuner/finalists.h"
#include "tuner/half_precision.h"
#include "tuner/lane_timing.h"
#include "tuner/planning.h"
#include "tuner/profile/measured.h"

namespace parapipe {
namespace {

/// A small model on this machine's first core and the stand-in.
class MadeUpWorkbench : public testing::Test {
 protected:
  static constexpr int kOperators = 4;
  static constexpr double kPlanMb = 100;

  void set_up(const GpuHabits& habits = {}, double most_mb = kInfinity) {
    rig_.emplace(habits);
    compiler_.emplace(rig_->compiler_for(convolution_chain(kOperators, 10'000)));
    machine_ = discover(
        read_topology("/", {allowed_cpus().front()}), {},
        [](const std::vector<int>&) { return std::vector{1.0}; }, rig_->backends.catalogue());
    frames_ = {random_frame(compiler_->model().inputs, {}, 0)};

    const auto memory = [this] { return read_made_up_memory(); };
    plans_.emplace(*compiler_, footprint_, most_mb, nullptr, MemoryMeter{memory, memory});
  }

  Workbench bench() { return {*compiler_, machine_, frames_, *plans_, watch_, progress_}; }
  PlanScope scope() const { return GpuRig::scope_of(compiler_->model()); }

  /// The plan that has two tasks on the core, of which the first has this many operators.
  static Plan cut_after(int count) {
    Lane lane{1, {{GpuRig::kCore}, {GpuRig::kCore}}};
    for (int op = 0; op < kOperators; ++op) lane.tasks[op < count ? 0 : 1].operators.push_back(op);
    return {{lane}};
  }

  int loaded_count() const {
    int count = 0;
    for (int cut = 1; plans_ && cut < kOperators; ++cut) count += plans_->is_loaded(cut_after(cut));
    return count;
  }

  MemoryReading read_made_up_memory() const {
    const double resident_mb = kPlanMb * loaded_count();
    return {.resident_mb = resident_mb, .available_mb = system_mb_ - resident_mb};
  }

  /// Each reading comes a second after the one before, in which the core was idle or taken.
  CpuReading read_made_up_cpus() {
    counters_.clock_ms += 1000;
    (busy_readings_-- > 0 ? counters_.busy_ms : counters_.idle_ms) += 1000;
    return counters_;
  }

  Footprint footprint_{.load_ms = 1, .loading_mb = kPlanMb, .loaded_mb = kPlanMb};
  double system_mb_ = kInfinity;
  int busy_readings_ = 0;
  CpuReading counters_{.cpus = 1};

  std::optional<GpuRig> rig_;
  std::optional<Compiler> compiler_;
  Machine machine_;
  std::vector<Frame> frames_;
  std::optional<LoadedPlans> plans_;
  MachineWatch watch_{[this] { return read_made_up_cpus(); }};
  Progress progress_;
};

TEST_F(MadeUpWorkbench, PlansStayLoadedWhileTheyFit) {
  set_up({}, 3.5 * kPlanMb);
  for (int cut = 1; cut < kOperators; ++cut) plans_->load(scope(), cut_after(cut));
  EXPECT_EQ(loaded_count(), 3);
  EXPECT_EQ(plans_->ms_to_load(cut_after(1)), 0);
}

TEST_F(MadeUpWorkbench, TheSystemsLimitHoldsTooAndAPlanThatCannotFitIsRefused) {
  system_mb_ = 1.5 * kPlanMb;
  set_up();
  for (int cut = 1; cut < kOperators; ++cut) {
    plans_->load(scope(), cut_after(cut));
    EXPECT_EQ(loaded_count(), 1);
  }

  system_mb_ = 0.5 * kPlanMb;
  EXPECT_THROW(plans_->load(scope(), cut_after(1)), OutOfMemory);
}

TEST_F(MadeUpWorkbench, CandidatesThatTakeTurnsInMemoryAreAllMeasured) {
  set_up({}, 2.5 * kPlanMb);
  const PlanScope names = scope();
  const Reference reference(*compiler_, frames_, {});
  Benchmark benchmark(bench(), names, reference);
  for (int cut = 1; cut < kOperators; ++cut) {
    EXPECT_EQ(benchmark.enter_and_try({"cut", cut_after(cut)}, Deadline::in_ms(0)), "");
    EXPECT_EQ(loaded_count(), std::min(cut, 2));
  }
  benchmark.measure(Deadline::in_ms(300));
  EXPECT_EQ(benchmark.results().size(), 3);
  EXPECT_LE(loaded_count(), 2);
}

TEST_F(MadeUpWorkbench, ASparedPlanIsTheLastToMakeRoom) {
  set_up({}, 2.5 * kPlanMb);
  plans_->load(scope(), cut_after(1));
  EXPECT_TRUE(plans_->has_room_for(cut_after(2)));
  plans_->load(scope(), cut_after(2));
  EXPECT_FALSE(plans_->has_room_for(cut_after(3)));

  plans_->spare(cut_after(2));
  plans_->load(scope(), cut_after(3));
  EXPECT_TRUE(plans_->is_loaded(cut_after(2)));
  EXPECT_FALSE(plans_->is_loaded(cut_after(1)));
}

TEST_F(MadeUpWorkbench, InHeatsEachLoadingBuysSeveralRounds) {
  set_up({}, 2.5 * kPlanMb);
  const PlanScope names = scope();
  const Reference reference(*compiler_, frames_, {});
  Benchmark benchmark(bench(), names, reference);
  for (int cut = 1; cut < kOperators; ++cut) {
    Plan plan = cut_after(cut);
    plan.predicted = {.latency_ms = 1, .fps = 1000};
    ASSERT_EQ(benchmark.enter({"cut", plan}), "");
  }
  benchmark.measure(Deadline::in_ms(3000));

  int trials = 0;
  for (const ScoredPlan& entry : benchmark.results()) trials += entry.measured.value().trials;
  EXPECT_EQ(benchmark.results().size(), 3);
  EXPECT_LE(3 * (plans_->evictions() - 1), trials);
}

TEST_F(MadeUpWorkbench, LanesThatDoNotFitTogetherAreAllTimedAndLoadedOnce) {
  set_up({}, 2.5 * kPlanMb);
  CostTable table(scope());
  for (int op = 0; op < kOperators; ++op) table.ms[op][GpuRig::kCore] = 0.1;
  std::vector<Lane> lanes;
  for (int cut = 1; cut < kOperators; ++cut) lanes.push_back(cut_after(cut).lanes.front());

  const std::vector<TimedLane> timed = time_lanes(bench(), table, lanes, Deadline::in_ms(500));
  EXPECT_EQ(plans_->evictions(), 1);
  ASSERT_EQ(timed.size(), lanes.size());
  for (int i = 0; i < isize(lanes); ++i) {
    EXPECT_EQ(timed[i].lane, lanes[i]);
    EXPECT_GT(timed[i].end_ms.back(), timed[i].end_ms.front());
  }
}

TEST_F(MadeUpWorkbench, OnEightCoresOnlyTheReplicasWhoseFramesFitAreRun) {
  footprint_.running_mb = kPlanMb;
  set_up({}, 4.5 * kPlanMb);

  // These eight cores are all driven by the one real core.
  std::vector<Processor> cores;
  for (int core = 0; core < 8; ++core) {
    const std::string name = fmt::format("core{}", core);
    cores.push_back({.name = name, .units = {name}, .driver = machine_.processors[0].name});
  }
  const Model& model = compiler_->model();
  TuneResult result{CostTable(PlanScope(model.operator_names(), model.dag, cores))};
  Plan replicas;
  for (int core = 0; core < 8; ++core) {
    for (int op = 0; op < kOperators; ++op) result.table.ms[op][core] = 1;
    replicas.lanes.push_back(uncut_lane(model.dag, core));
  }
  result.front = {scored_plan(replicas, result.table)};
  result.others = {scored_plan(replicas, result.table, "a replica on each")};

  const Reference reference(*compiler_, frames_, {});
  Benchmark benchmark(bench(), result.table, reference);
  enter_finalists(benchmark, {}, {}, Deadline::in_ms(0), result);
  ASSERT_EQ(benchmark.results().size(), 1);
  EXPECT_EQ(benchmark.results()[0].plan.value().lanes.size(), 3);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "only 3 of the 8 replicas", result.notes.at(0));
}

TEST_F(MadeUpWorkbench, ReplicasThatDoNotFitOnAnotherEngineRunOnTheFirst) {
  footprint_.running_mb = kPlanMb;
  set_up({}, 3.5 * kPlanMb);

  // Two cores, which the one real core drives. The stand-in is a second engine on each.
  std::vector<Processor> processors;
  for (const int real : {GpuRig::kCore, GpuRig::kGpu}) {
    for (const std::string core : {"core0", "core1"}) {
      processors.push_back({.name = fmt::format("{}-{}", core, real),
                            .units = {core},
                            .driver = machine_.processors[0].name});
      processors.back().engine = machine_.processors[real].engine;
    }
  }
  plans_->set_processors(processors);
  const Model& model = compiler_->model();
  TuneResult result{CostTable(PlanScope(model.operator_names(), model.dag, processors))};
  for (int op = 0; op < kOperators; ++op) std::ranges::fill(result.table.ms[op], 1);
  const Plan elsewhere{{uncut_lane(model.dag, 2), uncut_lane(model.dag, 3)}};
  result.front = {scored_plan(elsewhere, result.table)};
  result.others = {scored_plan(elsewhere, result.table, "a replica on each")};

  const Reference reference(*compiler_, frames_, {});
  Benchmark benchmark(bench(), result.table, reference);
  enter_finalists(benchmark, {}, {}, Deadline::in_ms(0), result);
  EXPECT_TRUE(benchmark.has({{uncut_lane(model.dag, 0), uncut_lane(model.dag, 1)}}));
  EXPECT_FALSE(benchmark.has(elsewhere));
}

TEST_F(MadeUpWorkbench, EachEnginesBestUnitIsMeasuredHoweverSlowItWasProfiled) {
  set_up();

  // The one real core drives them all. The last is the stand-in, as a second engine on a core.
  std::vector<Processor> processors = {{.name = "core", .units = {"core0"}},
                                       {.name = "team", .units = {"core0", "core1"}},
                                       {.name = "other", .units = {"core0"}}};
  for (Processor& processor : processors) {
    processor.kind = "cpu";
    processor.driver = machine_.processors[0].name;
  }
  processors.back().engine = machine_.processors[GpuRig::kGpu].engine;
  plans_->set_processors(processors);

  const Model& model = compiler_->model();
  TuneResult result{CostTable(PlanScope(model.operator_names(), model.dag, processors))};
  for (int op = 0; op < kOperators; ++op) {
    std::ranges::copy(std::vector{4.0, 1.0, 2.0}, result.table.ms[op].begin());
  }
  result.front = {scored_plan({{uncut_lane(model.dag, 2)}}, result.table)};

  const Reference reference(*compiler_, frames_, {});
  Benchmark benchmark(bench(), result.table, reference);
  enter_finalists(benchmark, {}, {}, {}, result);
  EXPECT_TRUE(benchmark.has({{uncut_lane(model.dag, 0)}})) << testing::PrintToString(result.notes);
}

TEST_F(MadeUpWorkbench, ADisturbedProfileIsMeasuredAgainOnceTheMachineIsQuiet) {
  set_up();
  busy_readings_ = 2;
  const MeasuredCosts costs = measure_costs(bench(), nullptr, {Deadline::in_ms(0), Deadline()});
  EXPECT_EQ(costs.conditions.profiles, 2);
  EXPECT_FALSE(costs.conditions.was_busy());
}

TEST_F(MadeUpWorkbench, UnderALoadThatLastsTheProfileIsKeptWithAWarning) {
  set_up();
  busy_readings_ = 1000;
  const MeasuredCosts costs = measure_costs(bench(), nullptr, {Deadline::in_ms(0), Deadline()});
  EXPECT_EQ(costs.conditions.profiles, 1);
  EXPECT_TRUE(costs.conditions.was_busy());
}

TEST_F(MadeUpWorkbench, WithNoTimeForASlowLoadOnlyTheCoreIsProfiledAndANoteSaysSo) {
  footprint_.load_ms = 10'000;
  set_up();
  const MeasuredCosts costs =
      measure_costs(bench(), nullptr, {Deadline::in_ms(0), Deadline::in_ms(0)});
  EXPECT_TRUE(costs.table.can_run_all({GpuRig::kCore}));
  EXPECT_FALSE(costs.table.can_run(0, GpuRig::kGpu));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "no plan uses 'stand-in:gpu'", costs.notes.back());
}

TEST_F(MadeUpWorkbench, OnlyTinyOperatorsWithNoTimeGoWithoutTheProfiler) {
  const auto shares_equally = [&](double frame_ms, const Deadline& latest) {
    footprint_.load_ms = 10'000;
    footprint_.frame_ms = frame_ms;
    plans_.reset();
    compiler_.reset();
    set_up();
    const MeasuredCosts costs = measure_costs(bench(), nullptr, {Deadline::in_ms(0), latest});
    EXPECT_GT(costs.table.ms[0][GpuRig::kCore], 0);
    return std::ranges::any_of(costs.notes, [](auto& note) { return note.ends_with("equally"); });
  };
  EXPECT_TRUE(shares_equally(0.001, Deadline::in_ms(0)));
  EXPECT_FALSE(shares_equally(1, Deadline::in_ms(0)));
  EXPECT_FALSE(shares_equally(0.001, Deadline()));
}

TEST_F(MadeUpWorkbench, ADeviceWhoseTransfersCannotBeMeasuredGetsNoOperator) {
  // It would take the model, whose tensors are smaller than those of any chain.
  set_up({.most_tensor_bytes = 11'000});
  ASSERT_EQ(compiler_->why_not({1}, machine_.processors[GpuRig::kGpu]), "");

  const MeasuredCosts costs = measure_costs(bench(), nullptr, {Deadline::in_ms(0), Deadline()});
  for (int op = 0; op < kOperators; ++op) EXPECT_FALSE(costs.table.can_run(op, GpuRig::kGpu));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "no plan uses stand-in:gpu", costs.notes.at(0));
}

TEST_F(MadeUpWorkbench, HalfPrecisionIsComparedWithASplitPlanThatMustBeLoadedAgain) {
  set_up();
  Processor half = machine_.processors[GpuRig::kGpu];
  half.name = "half";
  half.engine.precision = Precision::kFp16;
  machine_.half_processors = {half};

  CostTable table(scope());
  table.divides = find_divisions(compiler_->model(), *compiler_->fixed_types());
  const Split by_channels{1, 1, {{"first", {0, 16}}, {"second", {16, 32}}}};
  Lane lane{1, {}, {by_channels}};
  for (const int op : {0, 4, 5, 2, 3}) lane.tasks.push_back({GpuRig::kCore, {op}});

  const Reference reference(*compiler_, frames_, {});
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "the speed of the quickest plan",
                      gain_of_half(bench(), reference, table, {{lane}}, {}));
}

TEST(Budget, MemoryIsWithinThreeTimesThePlainPeakOnTopOfTheApplications) {
  const Footprint large{.loading_mb = 2400, .loaded_mb = 2000, .running_mb = 100};
  EXPECT_LE(usual_memory_limit_mb(large, 30), 3 * 2400);
  EXPECT_GT(usual_memory_limit_mb(large, 30), 2 * 2400);
  EXPECT_NEAR(usual_memory_limit_mb(large, 5030), usual_memory_limit_mb(large, 30) + 5000, 10);
}

TEST(Budget, SplitsNeedMemoryForCopiesOfTheirOwnTensors) {
  const Footprint footprint{
      .running_mb = 80, .largest_tensor_mb = 40, .operator_tensor_mb = {40, 40, 1}};
  const auto mb_with_splits = [&](std::vector<Split> splits) {
    Lane lane{1, {{0}, {1}}};
    lane.splits = std::move(splits);
    return memory_to_run_mb(footprint, {{lane}});
  };
  EXPECT_EQ(mb_with_splits({{.op = 2}}), mb_with_splits({}) + 2);
  EXPECT_EQ(mb_with_splits({{.op = 0}, {.op = 1}, {.op = 2}}), mb_with_splits({}) + 80);
}

// The figures are those of twelve convolutions with 50 MB of weights, whose plans took up to 163
// MB.
TEST(Budget, LoweringACutPlanNeedsMoreMemoryThanLoadingTheModel) {
  const Footprint footprint{.loading_mb = 129, .loaded_mb = 58};
  const Model model{.onnx = std::make_shared<OnnxModel>()};
  const Plan cut{{Lane{1, {{0}, {1}}}}};
  EXPECT_GE(memory_to_load_mb(footprint, model, cut, /*is_lowered=*/false), 163);
  EXPECT_EQ(memory_to_load_mb(footprint, model, cut, /*is_lowered=*/true), 58);
}

TEST(Budget, TooLittleMemoryIsAnErrorThatGivesBothAmounts) {
  const MemoryReading memory{.resident_mb = 1000, .available_mb = 500};
  EXPECT_NO_THROW(require_memory("m.onnx", 400, memory, {}));
  try {
    require_memory("m.onnx", 900, memory, {});
    FAIL();
  } catch (const RunError& error) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "at least 1900 MB", error.what());
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "this process 1500 MB", error.what());
  }
}

}  // namespace
}  // namespace parapipe
