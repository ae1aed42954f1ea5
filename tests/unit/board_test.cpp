// From discovery to a plan, on machines that have a GPU.
#include <gtest/gtest.h>

#include "base/stats.h"
#include "made_up_board.h"
#include "planner/search.h"
#include "runtime/measure.h"
#include "stand_in_gpu.h"
#include "tuner/profile/modelled.h"
#include "tuner/profile/overheads.h"

namespace parapipe {
namespace {

std::vector<double> equal_speeds(const std::vector<int>& cpus) {
  std::vector<double> speeds(cpus.size(), 1);
  return speeds;
}

/// A description of the discovered processors, in which the GPU is as fast as eight big cores.
Soc described(const Machine& machine) {
  const int count = isize(machine.processors);
  Soc soc{.name = "a made-up board", .processors = machine.processors, .links = {count, count}};
  for (const Processor& processor : machine.processors) {
    double gflops = 0;
    for (const int cpu : cpus_of(processor)) gflops += cpu < 2 ? 3 : 10;
    if (processor.kind == "gpu") gflops = 80;

    soc.rates.emplace_back(Rates{.gflops = gflops, .gflops_3x3 = gflops, .gb_per_s = 10});
    if (processor.kind == "gpu") soc.rates.back()->lacks = {"Concat"};
  }
  soc.active_w.resize(count);
  return soc;
}

TEST_F(MadeUpBoard, ADiscoveredGpuGetsWorkInThePlansThatTheSearchFinds) {
  add_cpus({{2, 592}, {4, 1024}});
  GpuRig rig;
  const Machine machine = discover(topology(), {}, equal_speeds, rig.backends.catalogue());
  const int gpu = index_of(names_of(machine.processors), "stand-in:gpu");
  ASSERT_NE(gpu, kNone);
  EXPECT_FALSE(machine.processors[gpu].takes_parts);

  write_file(root() / "googlenet.onnx", googlenet_file());
  Compiler compiler = rig.compiler_for(load_model(root() / "googlenet.onnx"));
  const CostTable table =
      model_costs(compiler, described(machine), random_frame(compiler.model().inputs, {}, 0));
  const SearchResult found = search(table, search_options("auto", "heft", 3, {}, {}, {}));

  for (const Plan& plan : {found.front.front(), found.front.back()}) {
    std::vector<int> used;
    for (const Lane& lane : plan.lanes)
      std::ranges::copy(processors_of(lane.tasks), std::back_inserter(used));
    EXPECT_TRUE(contains(used, gpu)) << describe(plan, table);
    EXPECT_GT(used.size(), 1) << describe(plan, table);
  }
}

/// Measures this machine's first core and the stand-in.
CostTable overheads_with(const GpuHabits& habits, const Deadline& deadline = {}) {
  GpuRig rig(habits);
  Topology one_core = read_topology("/", {allowed_cpus().front()});
  const Machine machine = discover(std::move(one_core), {}, equal_speeds, rig.backends.catalogue());
  CostTable table(PlanScope({}, {}, machine.processors));
  const Compiler compiler = rig.compiler_for(convolution_chain(1, 1000));
  for (const auto& [p, problem] : measure_overheads(compiler, machine, deadline, {}, table)) {
    ADD_FAILURE() << problem;
  }
  return table;
}

/// On a slow or emulated machine, the noise in the convolutions' time would hide a short sleep.
double sleep_above_the_noise_ms() {
  GpuRig rig;
  Compiler compiler = rig.compiler_for(convolution_chain(1, 1'000'000));
  const Model& model = compiler.model();
  Pipeline pipeline(compiler, GpuRig::scope_of(model), {{uncut_lane(model.dag, GpuRig::kCore)}});
  const Trial trial = measure_trial(pipeline, {random_frame(model.inputs, {}, 0)}, {3, 0});
  return std::max(4.0, median(trial.latencies_ms));
}

// The stand-in sleeps, which no machine can make quicker. So these hold only lower bounds, of half
// of what it sleeps.
TEST(Overheads, ATasksCostIsWhatTheDeviceSpendsOnIt) {
  const CostTable table = overheads_with({.keeps_tensors = true, .task_ms = 4});
  EXPECT_GT(table.processors[GpuRig::kGpu].task_ms, 2);
  EXPECT_EQ(table.processors[GpuRig::kGpu].round_trip_ms_per_mb, 0);
  EXPECT_EQ(table.processors[GpuRig::kCore].round_trip_ms_per_mb, 0);
}

TEST(Overheads, CopiesThroughTheHostAreChargedWithinAGpuAndOnItsLinks) {
  const double copy_ms_per_mb = sleep_above_the_noise_ms();
  const CostTable table = overheads_with({.copy_ms_per_mb = copy_ms_per_mb});
  // A round trip is two copies, down and up again.
  EXPECT_GT(table.processors[GpuRig::kGpu].round_trip_ms_per_mb, copy_ms_per_mb);
  EXPECT_GT(table.links[GpuRig::kCore][GpuRig::kGpu].ms_per_mb, copy_ms_per_mb / 2);
}

TEST(Overheads, ADeviceWithoutConvolutionsIsMeasuredWithWhatItTakes) {
  std::vector<GpuHabits> devices = {{.only_integers = true}};
  for (const char* type : {"MatMul", "Gemm", "Add", "Mul", "Relu", "Sigmoid"}) {
    devices.push_back({.only_types = {type}});
  }
  const double task_ms = sleep_above_the_noise_ms() / 2;
  for (GpuHabits& habits : devices) {
    habits.keeps_tensors = true;
    habits.task_ms = task_ms;
    const CostTable table = overheads_with(habits, Deadline::in_ms(0));
    EXPECT_GT(table.processors[GpuRig::kGpu].task_ms, task_ms / 2);
    EXPECT_GT(table.links[GpuRig::kCore][GpuRig::kGpu].ms_per_mb, 0);
  }
}

TEST(Overheads, ATransferGrowsWithItsSizeThoughTheLargeSizeIsTooSlowOrTooLarge) {
  // A frame of the small size sleeps for a quarter of a second, so the large size is left out.
  const double copy_ms_per_mb = std::max(100.0, 10 * sleep_above_the_noise_ms());
  const CostTable hurried = overheads_with({.copy_ms_per_mb = copy_ms_per_mb}, Deadline::in_ms(0));
  EXPECT_GT(hurried.links[GpuRig::kCore][GpuRig::kGpu].ms_per_mb, copy_ms_per_mb / 2);

  const CostTable small = overheads_with(
      {.keeps_tensors = true, .copy_ms_per_mb = copy_ms_per_mb, .most_tensor_bytes = 200'000});
  EXPECT_GT(small.links[GpuRig::kCore][GpuRig::kGpu].ms_per_mb, copy_ms_per_mb / 2);
}

TEST(Overheads, TwoSizesGiveTheFixedPartAndThePartThatGrows) {
  EXPECT_EQ(line_through({1, 5}, {3, 9}), (Link{3, 2}));
  EXPECT_EQ(line_through({1, 5}, {3, 4}), (Link{5, 0}));
  EXPECT_EQ(line_through({1, 1}, {3, 9}), (Link{0, 4}));
}

}  // namespace
}  // namespace parapipe
