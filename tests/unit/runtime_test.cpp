// Overlap is shown without clocks: two tasks each wait for the other to have started, so they end
// only if they really run at once. A runtime that serialised them would hang until CTest's limit.
#include <gtest/gtest.h>
#include <sched.h>

#include <atomic>
#include <latch>
#include <semaphore>
#include <thread>

#include "fake_program.h"
#include "runtime/feed.h"
#include "runtime/live_stream.h"
#include "tables.h"

namespace parapipe {
namespace {

struct Rig {
  Rig(const Dag& dag, const std::vector<std::vector<int>>& processors,
      const std::vector<Lane>& lanes, const TaskHook& hook)
      : model(fake_model(dag)),
        pipeline(model, fake_programs(dag, lanes, hook), fake_scope(model, processors),
                 Plan{lanes}) {}

  std::vector<Outcome> stream(int count, OutputUse use = OutputUse::kKeep) {
    int fed = 0;
    const auto source = [&] {
      return fed < count ? std::optional(number_frame(fed++)) : std::nullopt;
    };
    Stream frames(pipeline, source, use);
    std::vector<Outcome> outcomes;
    while (std::optional<Outcome> outcome = frames.next()) outcomes.push_back(std::move(*outcome));
    return outcomes;
  }

  bool is_right(const Outcome& outcome, int64_t number) const {
    std::vector<int64_t> hashes;
    if (!outcome.error.empty()) return false;
    hashes.reserve(model.outputs.size());
    for (const std::string& name : model.outputs)
      hashes.push_back(outcome.outputs.at(name).data<int64_t>()[1]);
    return hashes == expected_hashes(model.dag, number);
  }

  Model model;
  Pipeline pipeline;
};

Dag chain_of_two() { return {2, {{0, 1}}}; }
Lane two_stages(int frames_in_flight) { return {frames_in_flight, {{0, {0}, 0}, {1, {1}, 1}}}; }

TEST(Runtime, EachTaskRunsOnAThreadPinnedToItsUnit) {
  const std::vector<int> cpus = allowed_cpus();
  std::atomic<int> checked = 0;
  Rig rig(chain_of_two(), {{0}, {1}}, {two_stages(2)}, [&](const Task& task, int64_t) {
    cpu_set_t mask;
    ASSERT_EQ(sched_getaffinity(0, sizeof mask, &mask), 0);
    EXPECT_EQ(CPU_COUNT(&mask), 1);
    EXPECT_EQ(sched_getcpu(), cpus[task.processor % cpus.size()]);
    ++checked;
  });
  rig.stream(20);
  EXPECT_EQ(checked, 40);
  EXPECT_EQ(allowed_cpus(), cpus);
}

TEST(Runtime, BranchesOverlap) {
  std::latch both(2);
  Rig rig(Dag(4, {{0, 1}, {0, 2}, {1, 3}, {2, 3}}), {{0}, {1}},
          {{1, {{0, {0}, 0}, {0, {1}, 0}, {1, {2}, 0}, {0, {3}, 0}}}},
          [&](const Task& task, int64_t) {
            if (task.operators[0] == 1 || task.operators[0] == 2) both.arrive_and_wait();
          });
  EXPECT_TRUE(rig.is_right(rig.stream(1).at(0), 0));
  EXPECT_TRUE(both.try_wait());
}

TEST(Runtime, StagesOverlapOnSuccessiveFrames) {
  std::latch both(2);
  Rig rig(chain_of_two(), {{0}, {1}}, {two_stages(2)}, [&](const Task& task, int64_t number) {
    if (task.stage + number == 1) both.arrive_and_wait();
  });
  EXPECT_TRUE(rig.is_right(rig.stream(2).at(1), 1));
  EXPECT_TRUE(both.try_wait());
}

TEST(Runtime, AFastLaneGoesOnWhileASlowOneHoldsTheOrder) {
  std::latch overtaken(20);
  Rig rig(Dag(1, {}), {{0}, {1}}, {{1, {{0, {0}, 0}}}, {1, {{1, {0}, 0}}}},
          [&](const Task&, int64_t number) {
            number == 0 ? overtaken.wait() : overtaken.count_down();
          });
  const std::vector<Outcome> outcomes = rig.stream(21);
  for (int i = 0; i < 21; ++i) {
    EXPECT_TRUE(rig.is_right(outcomes.at(i), i));
    EXPECT_EQ(outcomes[i].lane, i == 0 ? 0 : 1);
  }
}

TEST(Runtime, FramesThatAreOnlyTimedRunWholeAndKeepNoOutputs) {
  Rig rig(chain_of_two(), {{0}, {1}}, {two_stages(2)}, nullptr);
  const std::vector<Outcome> outcomes = rig.stream(5, OutputUse::kDiscard);
  ASSERT_EQ(outcomes.size(), 5);
  for (const Outcome& outcome : outcomes) {
    EXPECT_EQ(outcome.error, "");
    EXPECT_EQ(outcome.runs.size(), 2);
    EXPECT_TRUE(outcome.outputs.empty());
  }
  EXPECT_TRUE(rig.is_right(rig.stream(1).at(0), 0));
}

TEST(Runtime, TakesOnlySoManyFramesWhileStalled) {
  std::latch go(1);
  std::atomic<int> entered = 0;
  Rig rig(chain_of_two(), {{0}, {1}}, {two_stages(3)}, [&](const Task& task, int64_t) {
    if (task.stage == 0) ++entered;
    if (task.stage == 1) go.wait();
  });
  int submitted = 0;
  for (; rig.pipeline.has_room(); ++submitted) rig.pipeline.submit(number_frame(submitted));
  EXPECT_EQ(submitted, 6);  // three in flight, and as many waiting
  EXPECT_LE(entered, 3);
  go.count_down();
}

TEST(Runtime, AFailedFrameNamesItsTaskAndLaterFramesGoOn) {
  Rig rig(chain_of_two(), {{0}, {1}}, {two_stages(2)}, [](const Task& task, int64_t number) {
    if (number == 1 && task.stage == 1) fail("out of luck");
  });
  const std::vector<Outcome> outcomes = rig.stream(3);
  EXPECT_TRUE(rig.is_right(outcomes.at(0), 0));
  EXPECT_EQ(outcomes.at(1).error,
            "task 1 of lane 0, on p1, failed: out of luck (its operators are '1')");
  EXPECT_TRUE(rig.is_right(outcomes.at(2), 2));
}

TEST(Runtime, ClosingGivesEveryFrameAnOutcomeAndWakesABlockedCaller) {
  std::latch go(1);
  Rig rig(chain_of_two(), {{0}, {1}}, {two_stages(2)}, [&](const Task&, int64_t) { go.wait(); });
  std::vector<Pipeline::Ticket> tickets;
  while (rig.pipeline.has_room()) tickets.push_back(rig.pipeline.submit(number_frame(0)));
  const std::jthread blocked([&] {
    EXPECT_THROW(rig.pipeline.submit(number_frame(0)), InputError);
    go.count_down();
  });
  rig.pipeline.close();
  for (const auto& ticket : tickets) {
    EXPECT_EQ(rig.pipeline.take(ticket).error, "the runner was closed before the frame finished");
  }
}

TEST(Runtime, ClosingDoesNotWaitForAnotherPipelinesTask) {
  // The other pipeline holds the worker of the first stage, and then that of the second.
  for (const int held_stage : {0, 1}) {
    std::latch is_held(1);
    std::latch go(1);
    Rig other(chain_of_two(), {{0}, {1}}, {two_stages(1)}, [&](const Task& task, int64_t) {
      if (task.stage != held_stage) return;
      is_held.count_down();
      go.wait();
    });
    const Pipeline::Ticket others = other.pipeline.submit(number_frame(7));
    is_held.wait();

    Rig rig(chain_of_two(), {{0}, {1}}, {two_stages(2)}, {});
    std::vector<Pipeline::Ticket> tickets;
    while (rig.pipeline.has_room()) tickets.push_back(rig.pipeline.submit(number_frame(0)));
    rig.pipeline.close();
    for (const auto& ticket : tickets) EXPECT_NE(rig.pipeline.take(ticket).error, "");

    go.count_down();
    EXPECT_TRUE(other.is_right(other.pipeline.take(others), 7));
  }
}

TEST(Runtime, ThreadsThatShareAPipelineGetTheirOwnResults) {
  Rig rig(chain_of_two(), {{0}, {1}}, {two_stages(2)}, {});
  std::vector<std::jthread> callers;
  for (const int caller : indices(4)) {
    callers.emplace_back([&rig, caller] {
      for (int number = caller; number < 400; number += 4) {
        EXPECT_TRUE(
            rig.is_right(rig.pipeline.take(rig.pipeline.submit(number_frame(number))), number));
      }
    });
  }
}

TEST(Runtime, RandomPlansWithFaultsLoseNothingAndNeverShareAUnit) {
  const std::vector<std::vector<int>> processors = {{0}, {1},    {0, 1}, {2},
                                                    {3}, {3, 2}, {1, 2}, {0, 1, 2, 3}};
  for (unsigned seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    const int size = 1 + below(random, 12);
    std::vector<Lane> lanes = {random_lane(random, size, indices(isize(processors)))};
    if (seed % 2 == 0)
      lanes = {random_lane(random, size, {0, 1, 2}), random_lane(random, size, {3, 4, 5})};
    std::array<std::atomic<int>, 4> users{};
    Rig rig(random_dag(random, size, 30), processors, lanes, [&](const Task& task, int64_t number) {
      for (const int unit : processors[task.processor])
        EXPECT_EQ(++users[unit], 1) << "seed " << seed;
      std::this_thread::yield();
      for (const int unit : processors[task.processor]) --users[unit];
      if (number % 5 == 3 && contains(task.operators, number % size)) fail("injected");
    });
    const std::vector<Outcome> outcomes = rig.stream(12);
    ASSERT_EQ(outcomes.size(), 12);
    for (int i = 0; i < 12; ++i) {
      EXPECT_EQ(outcomes[i].frame, i);
      EXPECT_TRUE(i % 5 == 3 ? outcomes[i].error.find("injected") != std::string::npos
                             : rig.is_right(outcomes[i], i));
    }
  }
}

TEST(Runtime, PipelinesThatShareWorkersLoseNothingWhileOthersComeAndGo) {
  std::vector<std::jthread> users;
  users.reserve(3);
  for (int user = 0; user < 3; ++user) {
    users.emplace_back([] {
      for (int round = 0; round < 20; ++round) {
        Rig rig(chain_of_two(), {{0}, {1}}, {two_stages(2)}, {});
        const std::vector<Outcome> outcomes = rig.stream(10);
        for (int i = 0; i < 10; ++i) EXPECT_TRUE(rig.is_right(outcomes.at(i), i));
        rig.pipeline.submit(number_frame(0));  // it is closed with this one in flight
      }
    });
  }
}

TEST(Feed, DropsTheOldestWaitingFrameAndSaysSo) {
  std::latch is_running(1);
  std::latch may_go_on(1);
  Rig rig(Dag(1, {}), {{0}}, {{1, {{0, {0}}}}}, [&](const Task&, int64_t number) {
    if (number > 0) return;
    is_running.count_down();
    may_go_on.wait();
  });
  Feed feed(rig.pipeline, WhenFull::kDropOldest);
  feed.submit(number_frame(0), 100);
  is_running.wait();
  for (int number = 1; number < 5; ++number) feed.submit(number_frame(number), 100 + number);
  may_go_on.count_down();
  feed.finish();
  for (int number = 0; number < 5; ++number) {
    const Feed::Tagged taken = feed.take().value();
    EXPECT_EQ(taken.tag, 100 + number);
    EXPECT_EQ(taken.outcome.is_dropped, number > 0 && number < 4);
    EXPECT_EQ(rig.is_right(taken.outcome, number), !taken.outcome.is_dropped);
  }
  EXPECT_FALSE(feed.take());
  EXPECT_EQ(feed.dropped(), 3);
}

TEST(Feed, ALiveFrameNeitherDropsNorHoldsUpOneThatACallerWaitsFor) {
  std::latch may_go_on(1);
  Rig rig(Dag(1, {}), {{0}}, {{1, {{0, {0}}}}}, [&](const Task&, int64_t) { may_go_on.wait(); });
  Feed feed(rig.pipeline, WhenFull::kDropOldest);
  for (int number = 0; number < 300; ++number) feed.submit(number_frame(number), number);

  ASSERT_TRUE(rig.pipeline.has_room());
  const Pipeline::Ticket awaited = rig.pipeline.submit(number_frame(1000));
  feed.submit(number_frame(300), 300);
  may_go_on.count_down();

  const Outcome outcome = rig.pipeline.take(awaited);
  EXPECT_TRUE(rig.is_right(outcome, 1000));
  for (int number = 0; number < 300; ++number) feed.take();

  // Nor does the live frame lose its turn by being replaced.
  const Outcome newest = feed.take().value().outcome;
  EXPECT_TRUE(rig.is_right(newest, 300));
  EXPECT_LE(newest.admitted_ms, outcome.admitted_ms);
}

/// Frame 2 does not fit the model, the source refuses frame 4, and it breaks down at frame 6.
template <typename AnyStream, typename... Poll>
void expect_bad_frames_to_fail_alone(Poll... poll) {
  Rig rig(chain_of_two(), {{0}, {1}}, {two_stages(2)}, {});
  int asked = 0;
  const FrameSource source = [&]() -> std::optional<Frame> {
    const int number = asked++;
    if (number == 4) refuse("unreadable");
    if (number == 6) throw std::domain_error("unplugged");
    return number == 2 ? Frame{} : number_frame(number);
  };

  AnyStream stream(rig.pipeline, source, poll...);
  for (int number = 0; number < 6; ++number) {
    if (number == 2 || number == 4) {
      EXPECT_THROW(stream.next(), InputError);
    } else {
      EXPECT_TRUE(rig.is_right(stream.next().value(), number));
    }
  }
  EXPECT_THROW(stream.next(), std::domain_error);
  EXPECT_FALSE(stream.next());
}

TEST(Stream, ABadFrameFailsAlone) { expect_bad_frames_to_fail_alone<Stream>(); }

TEST(LiveStream, ABadFrameFailsAlone) {
  expect_bad_frames_to_fail_alone<LiveStream>([] {});
}

TEST(LiveStream, GivesAnOutcomeWhileItsSourceWaits) {
  Rig rig(chain_of_two(), {{0}, {1}}, {two_stages(2)}, {});
  std::counting_semaphore<> may_read(0);
  int asked = 0;
  const FrameSource camera = [&] {
    may_read.acquire();
    return number_frame(asked++);
  };

  LiveStream stream(rig.pipeline, camera, [] {});
  for (int number = 0; number < 50; ++number) {
    may_read.release();
    EXPECT_TRUE(rig.is_right(stream.next().value(), number));
  }
  may_read.release();  // for the call that the destructor waits for
}

TEST(Feed, KeepsEachThreadsOrderAndEachFramesTag) {
  constexpr int kThreads = 3;
  constexpr int kEach = 600;  // together more than may wait to be taken
  Rig rig(Dag(2, {{0, 1}}), {{0}, {1}}, {{2, {{0, {0}, 0}, {1, {1}, 1}}}}, {});
  Feed feed(rig.pipeline, WhenFull::kBlock);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&feed, thread] {
      for (int n = thread * kEach; n < (thread + 1) * kEach; ++n) feed.submit(number_frame(n), n);
    });
  }
  std::vector<uint64_t> seen(kThreads, 0);
  for (int i = 0; i < kThreads * kEach; ++i) {
    const Feed::Tagged taken = feed.take().value();
    EXPECT_EQ(taken.outcome.frame, i);
    EXPECT_EQ(taken.tag % kEach, seen[taken.tag / kEach]++);
    EXPECT_TRUE(rig.is_right(taken.outcome, taken.tag));
  }
}

}  // namespace
}  // namespace parapipe
