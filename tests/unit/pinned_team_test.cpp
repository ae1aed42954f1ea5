#include "backends/pinned_team.h"

#include <gtest/gtest.h>

#include <thread>

#include "base/base.h"
#include "platform/cpus.h"

namespace parapipe {
namespace {

template <typename Body>
void share(PinnedTeam& team, int chunks, Body body) {
  const auto call = [](void* data, int chunk, int member) {
    (*static_cast<Body*>(data))(chunk, member);
  };
  team.share_out(chunks, call, &body);
}

std::vector<int> three_members() {
  const std::vector<int> cpus = allowed_cpus();
  return {cpus.front(), cpus.back(), cpus.back()};
}

TEST(PinnedTeam, RunsEachChunkOnceAndShowsItsWritesToTheNextLoop) {
  TeamThreads threads;
  PinnedTeam team(three_members(), threads);
  EXPECT_EQ(threads.count(), 2);

  std::vector<int> expected(40, 0);
  std::vector<int> runs = expected;
  for (int shifts = 0; shifts < 50; ++shifts) {
    const PinnedTeam::Shift shift(team);
    for (int chunks = 0; chunks <= isize(runs); ++chunks) {
      share(team, chunks, [&](int chunk, int /*member*/) { ++runs[chunks - 1 - chunk]; });
      for (int chunk = 0; chunk < chunks; ++chunk) ++expected[chunk];
    }
  }
  EXPECT_EQ(runs, expected);
}

TEST(PinnedTeam, LetsTheOthersTakeTheChunksOfAMemberThatIsHeldUp) {
  constexpr int kChunks = 30;
  TeamThreads threads;
  PinnedTeam team(three_members(), threads);
  const PinnedTeam::Shift shift(team);

  // The leader's first chunk lasts until all the others are done, its own range included.
  std::atomic<int> done = 0;
  std::atomic<int> by_the_leader = 0;
  share(team, kChunks, [&](int /*chunk*/, int member) {
    if (member == 0) ++by_the_leader;
    while (member == 0 && done < kChunks - 1) std::this_thread::yield();
    ++done;
  });
  EXPECT_EQ(done, kChunks);
  EXPECT_LE(by_the_leader, 1);
}

}  // namespace
}  // namespace parapipe
