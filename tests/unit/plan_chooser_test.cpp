// The chooser reads no clock, so these tests make up the time.
#include "runtime/plan_chooser.h"

#include <gtest/gtest.h>

#include <array>
#include <queue>
#include <utility>

namespace parapipe {
namespace {

constexpr int kTeam = 0;
constexpr int kReplicas = 1;
constexpr int kOnlyA = 2;
constexpr int kOnlyB = 3;

/// Cores a and b take 18 ms each for a frame, and 10 ms as a team.
PlanSet plans_of_two_cores() {
  const PlanScope scope({"only"}, Dag(1, {}),
                        {{"a", "", {"a"}}, {"b", "", {"b"}}, {"team", "", {"a", "b"}}});
  const auto on = [](int processor) { return Lane{1, {{processor, {0}}}}; };
  const auto compiled = std::make_shared<const Programs>();
  return {{{scope, {{on(2)}}, {10, 100, {10}}, compiled},
           {scope, {{on(0), on(1)}}, {18, 111, {18, 18}}, compiled},
           {scope, {{on(0)}}, {18, 55.5, {18}}},
           {scope, {{on(1)}}, {18, 55.5, {18}}}},
          kReplicas};
}

/// Runs frames in made-up time. A spare plan loads at once.
class MadeUpRun {
 public:
  /// Frames come one after another, each when the last has ended.
  void one_at_a_time(double ms) {
    for (const double end_ms = now_ms_ + ms; now_ms_ < end_ms;) now_ms_ = run_frame();
  }

  /// Frames come at these gaps, over and over.
  void camera(const std::vector<double>& gaps_ms, int frames) {
    for (int frame = 0; frame < frames; ++frame) {
      run_frame();
      now_ms_ += gaps_ms[frame % gaps_ms.size()];
    }
  }

  void pause(double ms) { now_ms_ += ms; }
  int current() const { return chooser_.current(); }

  std::array<double, 2> slowdowns = {1, 1};
  int switches = 0;
  std::array<int, 4> frames_by_plan{};

 private:
  /// Returns when it ends.
  double run_frame() {
    while (!ends_ms_.empty() && ends_ms_.front() <= now_ms_) ends_ms_.pop();
    chooser_.note_arrival(isize(ends_ms_), now_ms_);
    if (const int spare = chooser_.plan_to_load(); spare != kNone)
      chooser_.note_loading_ended(spare, true);
    const int plan = chooser_.current();
    switches += std::exchange(last_plan_, plan) != plan ? 1 : 0;
    ++frames_by_plan.at(plan);

    const int lane =
        plan == kReplicas && free_ms_[1] < free_ms_[0] && free_ms_[0] > now_ms_ ? 1 : 0;
    const RunnablePlan& chosen = set_.plans[plan];
    const std::vector<int>& cores = chosen.scope.units[chosen.plan.lanes[lane].tasks[0].processor];
    double start_ms = now_ms_;
    double ms = 0;
    for (const int core : cores) {
      start_ms = std::max(start_ms, free_ms_.at(core));
      ms = std::max(ms, slowdowns.at(core) * chosen.expected.task_ms[lane]);
    }
    for (const int core : cores) free_ms_.at(core) = start_ms + ms;

    const TaskRun run{frame_++, lane, 0, 0, start_ms, start_ms, start_ms + ms};
    chooser_.note_frame({.plan = plan, .lane = lane, .runs = {run}}, run.end_ms);
    ends_ms_.push(run.end_ms);
    return run.end_ms;
  }

  PlanSet set_ = plans_of_two_cores();
  PlanChooser chooser_{set_};
  double now_ms_ = 0;
  int64_t frame_ = 0;
  int last_plan_ = kTeam;
  std::array<double, 2> free_ms_{};
  std::queue<double> ends_ms_;
};

TEST(PlanChooser, FollowsTheLoadThereAndBack) {
  MadeUpRun run;
  run.one_at_a_time(1000);
  EXPECT_EQ(run.switches, 0);
  run.camera({0}, 3);
  EXPECT_EQ(run.current(), kReplicas);
  run.camera({9}, 100);
  run.pause(100);
  run.one_at_a_time(60);
  EXPECT_EQ(run.current(), kTeam);
  EXPECT_EQ(run.switches, 2);
}

TEST(PlanChooser, LeavesTheThroughputPlanEvenIfItsFramesAlwaysOverlap) {
  MadeUpRun run;
  run.camera({0}, 4);
  run.camera({14}, 50);
  EXPECT_EQ(run.current(), kTeam);
  EXPECT_EQ(run.switches, 2);
}

TEST(PlanChooser, DoesNotFlapAtAnySteadyOrUnevenRate) {
  for (int tenths = 90; tenths < 250; tenths += 3) {
    const double gap_ms = tenths / 10.0;
    for (const std::vector<double>& gaps_ms :
         {std::vector{gap_ms},
          {0.5 * gap_ms, 1.5 * gap_ms},
          {0, 0, 0, 2 * gap_ms, 2 * gap_ms, gap_ms, gap_ms, 2 * gap_ms}}) {
      MadeUpRun run;
      run.camera(gaps_ms, 5000);
      EXPECT_LE(run.switches, 8) << gap_ms << " ms, in a pattern of " << gaps_ms.size();
    }
  }
}

TEST(PlanChooser, LeavesASlowCoreTriesItEverMoreRarelyAndComesBack) {
  MadeUpRun run;
  run.slowdowns = {4, 1};
  run.one_at_a_time(3000);
  EXPECT_EQ(run.current(), kOnlyB);

  run.one_at_a_time(600'000);
  const int all =
      run.frames_by_plan[kTeam] + run.frames_by_plan[kOnlyA] + run.frames_by_plan[kOnlyB];
  EXPECT_GT(run.frames_by_plan[kOnlyB], 0.98 * all);
  EXPECT_LT(run.switches, 50);

  run.slowdowns = {1, 1};
  run.one_at_a_time(130'000);
  EXPECT_EQ(run.current(), kTeam);
}

TEST(PlanChooser, IgnoresAShortStallAndASmallDrift) {
  MadeUpRun run;
  run.one_at_a_time(1000);
  run.slowdowns = {20, 20};
  run.one_at_a_time(1);
  run.slowdowns = {1.3, 1};
  run.one_at_a_time(60'000);
  EXPECT_EQ(run.switches, 0);
}

TEST(PlanChooser, StaysWithItsPlanIfTheWholeMachineIsSlow) {
  MadeUpRun run;
  run.slowdowns = {3, 3};
  run.one_at_a_time(600'000);
  EXPECT_GT(run.frames_by_plan[kTeam],
            30 * (run.frames_by_plan[kOnlyA] + run.frames_by_plan[kOnlyB]));
}

}  // namespace
}  // namespace parapipe
