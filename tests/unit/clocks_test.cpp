#include <gtest/gtest.h>

#include "planner/front.h"
#include "planner/search.h"
#include "schedule/clock_scaling.h"
#include "schedule/simulate.h"
#include "tables.h"

namespace parapipe {
namespace {

TEST(Clocks, ADomainWithOnlyItsStepsScalesItsOwnProcessorsInFull) {
  const CostTable table = table_from(R"(
    "processors": [{"name": "a", "task_ms": 1}, {"name": "b"}, {"name": "team", "units": ["a", "b"]},
                   {"name": "npu", "driver": "a", "driver_cost": {"task_ms": 1}}],
    "clocks": [{"name": "first", "units": ["a"], "mhz": [2000, 500]}],
    "operators": [{"name": "x", "ms": {"a": 9, "b": 9, "team": 6, "npu": 5}, "mj": {"a": 8, "b": 8}}])");
  const CostTable slow = at_clocks(table, {{"first", 500}});
  const auto task_on = [&](int p) { return uncut_lane(table.dag, p).tasks.front(); };
  EXPECT_DOUBLE_EQ(task_duration_ms(slow, task_on(0)), 40);
  EXPECT_DOUBLE_EQ(task_duration_ms(slow, task_on(1)), 9);
  EXPECT_DOUBLE_EQ(task_duration_ms(slow, task_on(2)), 15);
  EXPECT_DOUBLE_EQ(driver_ms(slow, task_on(3)), 4);
  EXPECT_NEAR(slow.mj[0][0], 8 * 0.75 * 0.75, 0.02);
  EXPECT_DOUBLE_EQ(slow.mj[0][1], 8);
}

/// A chain of eight operators on a big cluster, a GPU and a little cluster.
CostTable random_board(unsigned seed) {
  std::mt19937 random(seed);
  CostTable table = large_table(6, 3, /*is_chain=*/true);
  table.idle_w = 1 + below(random, 2);
  for (int op = 0; op < table.operator_count(); ++op) {
    for (int p = 0; const double watts : {3.0, 1.5, 0.5}) {
      table.ms[op][p] = (2 + below(random, 10)) * (p == 2 ? 3 : 1);
      table.mj[op][p] = watts * table.ms[op][p];
      table.processors[p++].contention.sensitivity = 0.1;
    }
  }
  for (const char* unit : {"0", "2"}) {
    ClockDomain domain{unit, {unit}, {400, 700, 1000, 1300, 1600, 1800, 2000}};
    domain.shares = unit_shares(domain, table.processors);
    domain.idle_w = 0.2;
    table.clocks.push_back(domain);
  }
  return table;
}

/// Every pipeline of up to three stages, at every setting of the clocks.
std::vector<Prediction> all_pipelines(const CostTable& table) {
  const int count = table.operator_count();
  std::vector<Prediction> all;
  std::vector<int> order = indices(3);
  for (bool has_more = true; has_more; has_more = std::ranges::next_permutation(order).found) {
    for (int cuts = 0; cuts < count * count; ++cuts) {
      const std::array ends = {cuts / count + 1, cuts % count + 1};
      if (ends[0] > ends[1]) continue;

      Lane lane;
      for (const int op : indices(count)) {
        if (op == 0 || contains(ends, op)) {
          lane.tasks.push_back({order[lane.tasks.size()], {}, isize(lane.tasks)});
        }
        lane.tasks.back().operators.push_back(op);
      }
      lane.frames_in_flight = isize(lane.tasks);
      for (const double big : table.clocks[0].mhz) {
        for (const double little : table.clocks[1].mhz) {
          all.push_back(predict(table, {.lanes = {lane}, .clocks = {{"0", big}, {"2", little}}}));
        }
      }
    }
  }
  return all;
}

TEST(Clocks, TheSearchIsWithinTwoPerCentOfTheBestPipelineAtAnyRate) {
  for (unsigned seed = 0; seed < 3; ++seed) {
    const CostTable table = random_board(seed);
    std::vector<Prediction> all = all_pipelines(table);
    const double most_fps = std::ranges::max(all, {}, &Prediction::fps).fps;

    for (const double share : {0.1, 0.4, 0.6, 0.85}) {
      const double fps = share * most_fps;
      double least_mj = kInfinity;
      for (Prediction& figures : all) {
        add_energy_at_rate(fps, figures);
        if (figures.fps >= fps) least_mj = std::min(least_mj, energy_to_compare(figures));
      }

      SearchOptions options = search_options("auto", "auto", 2, fps, {}, {});
      options.deadline = {};
      const std::vector<Plan> front = search(table, options).front;
      const Plan& frugal = front[front_ends(predictions_of(front)).energy];
      EXPECT_GE(predict(table, frugal).fps, fps);
      EXPECT_LT(energy_to_compare(frugal.predicted), 1.02 * least_mj) << seed << " at " << fps;
    }
  }
}

TEST(Clocks, ALimitOnPowerThatOnlyLowerClocksMeetIsMet) {
  const CostTable table = random_board(0);
  const double most_w = table.idle_w;
  SearchOptions options = search_options("auto", "auto", 2, {}, {}, most_w);
  options.deadline = {};
  const std::vector<Plan> front = search(table, options).front;
  ASSERT_FALSE(front.empty());
  for (const Plan& plan : front) EXPECT_LE(predict(table, plan).power_w(), most_w);
}

}  // namespace
}  // namespace parapipe
