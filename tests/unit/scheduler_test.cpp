#include "schedule/scheduler.h"

#include <gtest/gtest.h>

#include <deque>

#include "tables.h"

namespace parapipe {
namespace {

/// Streams that are each a chain of tasks on one processor, of the units a and b.
class SharedChip {
 public:
  static constexpr int kOnA = 0;
  static constexpr int kOnB = 1;
  static constexpr int kOnBoth = 2;

  /// The stream gets a lane on each of the processors. Returns the first lane.
  int add(const Pace& pace, int tasks, const std::vector<int>& processors = {kOnA}) {
    std::vector<Edge> edges;
    for (int task = 1; task < tasks; ++task) edges.push_back({task - 1, task});
    const Dag& chain = chains_.emplace_back(tasks, edges);
    const PlanScope scope({}, chain,
                          {{"a", "", {"a"}}, {"b", "", {"b"}}, {"both", "", {"b", "a"}}});

    const int stream = scheduler.add_stream(pace);
    std::vector<int> lanes;
    for (const int processor : processors) {
      Lane lane;
      for (int task = 0; task < tasks; ++task) lane.tasks.push_back({processor, {task}});
      lanes.push_back(scheduler.add_lane(stream, lane, chain, scope));
    }
    return lanes.front();
  }

  void hand_in(int lane, double at_ms) { scheduler.admit(lane, at_ms, at_ms); }

  /// The lanes whose tasks start.
  std::vector<int> start(double at_ms) {
    std::vector<int> started;
    scheduler.dispatch(at_ms, [&](int lane, Job job) {
      started.push_back(lane);
      running_[lane] = job;
    });
    return started;
  }

  std::vector<int> end_and_start(int lane, double at_ms) {
    scheduler.finish(lane, running_.at(lane));
    return start(at_ms);
  }

  Scheduler scheduler;

 private:
  std::deque<Dag> chains_;
  std::map<int, Job> running_;
};

Pace every(double period_ms, double deadline_ms) { return {period_ms, deadline_ms, deadline_ms}; }

TEST(Scheduler, AnUrgentFrameTakesOverBetweenTwoTasks) {
  SharedChip chip;
  const int slow = chip.add(every(100, 100), 3);
  const int urgent = chip.add(every(100, 10), 2);
  chip.hand_in(slow, 0);
  EXPECT_EQ(chip.start(0), std::vector{slow});
  chip.hand_in(urgent, 1);
  EXPECT_TRUE(chip.start(1).empty());
  EXPECT_EQ(chip.end_and_start(slow, 2), std::vector{urgent});
  EXPECT_EQ(chip.end_and_start(urgent, 3), std::vector{urgent});
  EXPECT_EQ(chip.end_and_start(urgent, 4), std::vector{slow});
}

TEST(Scheduler, TheEarlierDeadlineWinsAndNotTheShorter) {
  SharedChip chip;
  const int slow = chip.add(every(100, 100), 2);
  const int urgent = chip.add(every(100, 10), 1);
  chip.hand_in(slow, 0);
  chip.start(0);
  chip.hand_in(urgent, 95);
  EXPECT_EQ(chip.end_and_start(slow, 96), std::vector{slow});
}

TEST(Scheduler, ATeamThatWaitsKeepsLessUrgentTasksOffItsOtherUnit) {
  SharedChip chip;
  const int on_a = chip.add(every(100, 100), 1, {SharedChip::kOnA});
  const int on_b = chip.add(every(100, 100), 1, {SharedChip::kOnB});
  const int team = chip.add(every(100, 10), 1, {SharedChip::kOnBoth});
  chip.hand_in(on_a, 0);
  chip.start(0);
  chip.hand_in(team, 1);
  chip.hand_in(on_b, 1);
  EXPECT_TRUE(chip.start(1).empty());
  EXPECT_EQ(chip.end_and_start(on_a, 2), std::vector{team});
  EXPECT_EQ(chip.end_and_start(team, 3), std::vector{on_b});
}

/// Each task takes 1 ms, and the flooding stream always has a frame with a very short deadline.
TEST(Scheduler, AFloodGetsItsRateAndThenOnlyWhatIsLeft) {
  SharedChip chip;
  const int flood = chip.add(every(10, 2), 1);
  const int steady = chip.add(every(1000, 1000), 80);
  chip.hand_in(steady, 0);
  chip.hand_in(flood, 0);

  std::array<int, 2> tasks{};
  int running = chip.start(0).at(0);
  for (int ms = 1; chip.scheduler.frames_in_flight(steady) > 0; ++ms) {
    ASSERT_LT(ms, 100) << "the steady stream is starved";
    ++tasks.at(running);
    chip.scheduler.finish(running, {running == flood ? tasks[flood] - 1 : 0,
                                    running == flood ? 0 : tasks[steady] - 1});
    if (running == flood) chip.hand_in(flood, ms);
    running = chip.start(ms).at(0);
  }
  EXPECT_GE(tasks[flood], 9);
  EXPECT_LE(tasks[flood], 12);
}

TEST(Scheduler, AStreamThatHasFloodedGetsItsClaimBack) {
  SharedChip chip;
  const int flood = chip.add(every(10, 2), 1);
  const int other = chip.add(every(10, 9), 1);
  double ms = 0;
  const auto run_one_alone = [&] {
    chip.hand_in(flood, ms);
    chip.start(ms);
    chip.end_and_start(flood, ms);
  };
  for (int frame = 0; frame < 10'000; ++frame, ms += 0.1) run_one_alone();
  for (int frame = 0; frame < 20; ++frame, ms += 10) run_one_alone();

  chip.hand_in(other, ms);
  chip.hand_in(flood, ms);
  EXPECT_EQ(chip.start(ms), std::vector{flood});
}

TEST(Scheduler, AFrameThatIsLateAlreadyDoesNotMakeOthersLate) {
  SharedChip chip;
  const int late = chip.add(every(100, 50), 2);
  const int other = chip.add(every(100, 10), 1);
  chip.hand_in(late, 0);
  chip.start(0);
  chip.hand_in(other, 55);
  EXPECT_EQ(chip.end_and_start(late, 60), std::vector{other});
}

TEST(Scheduler, AStreamThatIsFarBehindGoesAfterOthersButBeforeThoseWithNoRate) {
  SharedChip chip;
  const int rest = chip.add({}, 1);
  const int behind = chip.add(every(30, 40), 1);
  const int other = chip.add(every(1000, 1000), 1);
  chip.hand_in(behind, 0);
  chip.hand_in(rest, 0);
  chip.hand_in(other, 500);
  EXPECT_EQ(chip.start(500), std::vector{other});
  EXPECT_EQ(chip.end_and_start(other, 501), std::vector{behind});
}

TEST(Scheduler, StreamsWithNoRateTakeTurnsAtWhatIsLeft) {
  SharedChip chip;
  const int first = chip.add({}, 5);
  const int second = chip.add({}, 5);
  const int camera = chip.add(every(1e6, 1e6), 2);
  for (const int lane : {first, second, camera}) chip.hand_in(lane, 0);

  std::vector<int> order = chip.start(0);
  for (int ms = 1; ms < 6; ++ms) order.push_back(chip.end_and_start(order.back(), ms).at(0));
  EXPECT_EQ(order, (std::vector{camera, camera, first, second, first, second}));
}

TEST(Scheduler, AFrameTakesTheLaneThatOtherStreamsLeaveFree) {
  SharedChip chip;
  const int other = chip.add(every(100, 100), 1, {SharedChip::kOnA});
  const int first = chip.add(every(100, 10), 1, {SharedChip::kOnA, SharedChip::kOnB});
  const std::vector<int> lanes = {first, first + 1};
  EXPECT_EQ(chip.scheduler.lane_for_next_frame(lanes, 0), first);
  chip.hand_in(other, 0);
  EXPECT_EQ(chip.scheduler.lane_for_next_frame(lanes, 0), first + 1);
  chip.hand_in(first + 1, 0);
  EXPECT_EQ(chip.scheduler.lane_for_next_frame(lanes, 0), first);
  chip.hand_in(first, 0);
  EXPECT_EQ(chip.scheduler.lane_for_next_frame(lanes, 0), kNone);
}

/// The runtime always goes through the scheduler, and a plan's prediction only through the lane's
/// dispatcher.
TEST(Scheduler, StartsTheTasksOfALoneLaneAsItsDispatcherDoes) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const CostTable table = random_table(seed, 1 + below(random, 12));
    const Lane lane = random_lane(random, table.operator_count(), indices(table.processor_count()));
    const Dag tasks = task_graph(lane.tasks, table.dag);
    Dispatcher dispatcher(lane, tasks, table);
    Scheduler scheduler;
    scheduler.add_lane(scheduler.add_stream({}), lane, tasks, table);

    std::vector<Job> running;
    for (int step = 0; step < 100; ++step) {
      while (dispatcher.has_room()) ASSERT_EQ(scheduler.admit(0, step, step), dispatcher.admit());
      std::vector<Job> scheduled = running;
      dispatcher.dispatch([&](Job job) { running.push_back(job); });
      scheduler.dispatch(step, [&](int /*lane*/, Job job) { scheduled.push_back(job); });
      ASSERT_EQ(scheduled, running) << "seed " << seed;

      const auto ended = running.begin() + below(random, isize(running));
      for (const Arc& arc : tasks.successors(ended->task))
        dispatcher.arrive({ended->frame, arc.node});
      ASSERT_EQ(scheduler.finish(0, *ended), dispatcher.finish(*ended));
      running.erase(ended);
    }
  }
}

}  // namespace
}  // namespace parapipe
