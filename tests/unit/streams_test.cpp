// Pipelines that share an executor, or that have several plans.
#include <gtest/gtest.h>

#include <array>
#include <latch>
#include <thread>

#include "base/environment.h"
#include "fake_program.h"
#include "runtime/feed.h"

namespace parapipe {
namespace {

/// Its processors are the units 0 and 1, and the team of both. It has a plan for each list of
/// lanes.
std::unique_ptr<Pipeline> start_fake(const Dag& dag, const std::vector<std::vector<Lane>>& plans,
                                     StreamSetting setting, const TaskHook& hook) {
  const Model model = fake_model(dag);
  PlanSet set{.for_backlog = isize(plans) - 1};
  for (const std::vector<Lane>& lanes : plans) {
    set.plans.push_back({fake_scope(model, {{0}, {1}, {0, 1}}),
                         {lanes},
                         {},
                         std::make_shared<const Programs>(fake_programs(dag, lanes, hook))});
  }
  return std::make_unique<Pipeline>(model, std::move(set), nullptr, std::move(setting));
}

Dag chain_of_three() { return {3, {{0, 1}, {1, 2}}}; }
Lane three_tasks_on(int processor) {
  return {1, {{processor, {0}}, {processor, {1}}, {processor, {2}}}};
}

bool has_outputs_of(const Outcome& outcome, int64_t number) {
  return outcome.error.empty() &&
         outcome.outputs.at("2").data<int64_t>()[1] == expected_hashes(chain_of_three(), number)[2];
}

/// Deadlines of minutes and hours keep their order however slow the machine is.
Pace with_deadline(double minutes, int burst = 1) {
  return {1, 60e3 * minutes, 60e3 * minutes, burst};
}

TEST(Streams, AnUrgentFrameRunsBetweenTheTasksOfAnother) {
  const SharedExecutor executor;
  std::latch has_begun(1);
  std::latch may_go_on(1);
  std::string order;
  const auto lax =
      start_fake(chain_of_three(), {{three_tasks_on(2)}}, {"lax", with_deadline(600), executor},
                 [&](const Task& task, int64_t) {
                   order += 'l';
                   if (task.operators[0] > 0) return;
                   has_begun.count_down();
                   may_go_on.wait();
                 });
  const auto urgent =
      start_fake(chain_of_three(), {{three_tasks_on(1)}}, {"urgent", with_deadline(60), executor},
                 [&](const Task&, int64_t) { order += 'u'; });

  const Pipeline::Ticket first = lax->submit(number_frame(1));
  has_begun.wait();
  const Pipeline::Ticket second = urgent->submit(number_frame(2));
  may_go_on.count_down();
  EXPECT_TRUE(has_outputs_of(lax->take(first), 1));
  EXPECT_TRUE(has_outputs_of(urgent->take(second), 2));
  EXPECT_EQ(order, "luuull");
}

TEST(Streams, ClosingOneNeitherWaitsForAnothersTaskNorDisturbsIt) {
  const SharedExecutor executor;
  std::latch has_begun(1);
  std::latch may_go_on(1);
  const auto other = start_fake(chain_of_three(), {{three_tasks_on(0)}}, {"other", {}, executor},
                                [&](const Task& task, int64_t) {
                                  if (task.operators[0] > 0) return;
                                  has_begun.count_down();
                                  may_go_on.wait();
                                });
  auto closing = start_fake(chain_of_three(), {{three_tasks_on(2)}},
                            {"closing", with_deadline(1), executor}, {});

  const Pipeline::Ticket kept = other->submit(number_frame(1));
  has_begun.wait();
  const Pipeline::Ticket cancelled = closing->submit(number_frame(2));
  closing->close();
  EXPECT_NE(closing->take(cancelled).error, "");
  closing = nullptr;
  may_go_on.count_down();
  EXPECT_TRUE(has_outputs_of(other->take(kept), 1));
}

TEST(Streams, ABurstWaitsWholeAndBeyondItTheOldestAreDropped) {
  std::latch may_go_on(1);
  const auto pipeline =
      start_fake(chain_of_three(), {{three_tasks_on(0)}}, {"follower", with_deadline(60, 3)},
                 [&](const Task&, int64_t) { may_go_on.wait(); });
  Feed feed(*pipeline, WhenFull::kDropOldest);
  for (int number = 0; number < 6; ++number) feed.submit(number_frame(number), number);
  may_go_on.count_down();

  for (int number = 0; number < 6; ++number) {
    const Outcome outcome = feed.take().value().outcome;
    EXPECT_TRUE(number == 1 || number == 2 ? outcome.is_dropped : has_outputs_of(outcome, number))
        << number;
  }
  const Stats stats = pipeline->stats();
  EXPECT_EQ(std::tuple(stats.submitted, stats.frames, stats.dropped), std::tuple(6, 4, 2));
}

constexpr int kFaultEvery = 97;

/// Alternates between a backlog and one frame at a time, and checks every outcome.
void stream_in_waves(Pipeline& pipeline, int64_t count) {
  constexpr int kWave = 40;
  std::deque<std::pair<int64_t, Pipeline::Ticket>> pending;
  double delivered_ms = 0;
  for (int64_t number = 0; number < count; ++number) {
    pending.emplace_back(number, pipeline.submit(number_frame(number)));
    const bool is_backlog = number / kWave % 2 == 0 && number + 1 < count;
    for (; !is_backlog && !pending.empty(); pending.pop_front()) {
      const auto& [expected, ticket] = pending.front();
      const Outcome outcome = pipeline.take(ticket);
      ASSERT_EQ(outcome.frame, expected);
      ASSERT_GE(outcome.delivered_ms, std::exchange(delivered_ms, outcome.delivered_ms));
      ASSERT_EQ(has_outputs_of(outcome, expected), expected % kFaultEvery != 0) << outcome.error;
    }
  }
}

/// PARAPIPE_SOAK_FRAMES sets the number of frames, for a longer run.
TEST(Streams, FourWithFaultsAndChangesOfPlanLoseNothingAndNeverShareAUnit) {
  const std::string chosen = environment_variable("PARAPIPE_SOAK_FRAMES");
  const int64_t each = (chosen.empty() ? 20'000 : std::stoll(chosen)) / 4;
  std::array<std::atomic<int>, 2> users{};
  const TaskHook hook = [&](const Task& task, int64_t number) {
    const std::vector<int> units =
        task.processor == 2 ? std::vector{0, 1} : std::vector{task.processor};
    for (const int unit : units) EXPECT_EQ(++users.at(unit), 1);
    std::this_thread::yield();
    for (const int unit : units) --users.at(unit);
    if (number % kFaultEvery == 0 && task.operators[0] == number % 3) fail("injected");
  };

  const Lane pipelined{3, {{0, {0}, 0}, {1, {1}, 1}, {0, {2}, 2}}};
  const SharedExecutor executor;
  std::vector<std::unique_ptr<Pipeline>> pipelines;
  for (const Pace& pace : {Pace{}, Pace{0.1, 1, 1}, Pace{1, 5, 5, 4}, Pace{0.01, 50, 50}}) {
    const std::vector<Lane> for_backlog = pipelines.size() % 2 == 0
                                              ? std::vector{pipelined}
                                              : std::vector{three_tasks_on(0), three_tasks_on(1)};
    pipelines.push_back(start_fake(chain_of_three(), {{three_tasks_on(2)}, for_backlog},
                                   {"", pace, executor}, hook));
  }

  std::vector<std::jthread> threads;
  threads.reserve(pipelines.size());
  for (const auto& pipeline : pipelines)
    threads.emplace_back([&] { stream_in_waves(*pipeline, each); });
  for (const auto& pipeline : pipelines) EXPECT_LE(pipeline->stats().frames, each);
  threads.clear();

  uint64_t switches = 0;
  for (const auto& pipeline : pipelines) {
    const Stats stats = pipeline->stats();
    EXPECT_EQ(stats.failed, (each + kFaultEvery - 1) / kFaultEvery);
    EXPECT_EQ(stats.frames + stats.failed, each);
    switches += stats.plan_switches;
  }
  EXPECT_GE(switches, 2);
  fmt::print("{} frames, with {} changes of plan\n", 4 * each, switches);
}

}  // namespace
}  // namespace parapipe
