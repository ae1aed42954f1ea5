#include <gtest/gtest.h>

#include "made_up_root.h"
#include "platform/cpu_identity.h"
#include "stand_in_gpu.h"
#include "tables.h"

namespace parapipe {
namespace {

TEST(Context, ATeamHasOneSetOfThreadsHoweverManyTasksItRuns) {
  const std::vector<int> cpus = allowed_cpus();
  if (cpus.size() < 2) GTEST_SKIP() << "a team needs two cores";

  GpuRig rig;
  Compiler compiler = rig.compiler_for(convolution_chain(21, 10'000));
  const Model& model = compiler.model();
  const PlanScope scope(model.operator_names(), model.dag, {cpu_processor({cpus[0], cpus[1]}, 6)});
  const TeamThreads& threads = Context::instance().resources().team_threads;
  {
    Pipeline pipeline(compiler, scope, {{stage_for_each(std::vector<int>(21, 0))}});
    EXPECT_EQ(Reference(compiler, {random_frame(model.inputs, {}, 0)}, {}).check(pipeline).problem,
              "");
    EXPECT_EQ(threads.count(), 1);
  }
  EXPECT_EQ(threads.count(), 0);
}

TEST(Context, PlansShareAWorkerWhichEndsWithTheLastOfThem) {
  GpuRig rig;
  Compiler compiler = rig.compiler_for(convolution_chain(2, 10'000));
  const PlanScope scope = GpuRig::scope_of(compiler.model());
  const Plan plan{{uncut_lane(scope.dag, GpuRig::kCore)}};

  Pipeline first(compiler, scope, plan);
  Pipeline second(compiler, scope, plan);
  const std::weak_ptr<Worker> worker =
      Context::instance().worker(scope.unit_names[0], allowed_cpus().front());
  EXPECT_EQ(worker.use_count(), 2);

  // They share their compiled piece too, and closing one must not cancel the other's.
  first.close();
  const Frame frame = random_frame(compiler.model().inputs, {}, 0);
  EXPECT_EQ(Reference(compiler, {frame}, {}).check(second).problem, "");
  second.close();
  EXPECT_TRUE(worker.expired());
}

TEST(MemoryPool, LiveBlocksNeverOverlap) {
  MemoryPool& pool = Context::instance().resources().memory;
  std::mt19937 random(0);
  std::map<char*, size_t> live;
  for (int step = 0; step < 5000; ++step) {
    if (live.size() > 50) {
      MemoryPool::release(live.extract(std::next(live.begin(), below(random, 50))).key());
    }
    const size_t size = below(random, 1 << below(random, 24));
    auto* block = static_cast<char*>(pool.allocate(size));
    ASSERT_EQ(reinterpret_cast<uintptr_t>(block) % 64, 0);
    const auto [at, is_new] = live.emplace(block, size);
    ASSERT_TRUE(is_new);
    ASSERT_TRUE(at == live.begin() || std::prev(at)->first + std::prev(at)->second <= block);
    ASSERT_TRUE(std::next(at) == live.end() || block + size <= std::next(at)->first);
  }
  for (const auto& [block, size] : live) MemoryPool::release(block);
}

TEST(WeightStore, SharesOnlyWeightsThatAreEqualThroughout) {
  WeightStore& store = Context::instance().resources().weights;
  const Tensor weight(DType::kFloat32, {10'000});
  std::fill_n(weight.data<float>(), weight.size(), 1.0F);
  const Tensor first = store.share(weight);
  EXPECT_EQ(store.share(weight).data(), first.data());
  weight.data<float>()[0] = 2;
  EXPECT_EQ(store.share(weight).data<float>()[0], 2);
}

using DiskCacheTest = MadeUpRoot;

TEST_F(DiskCacheTest, RemovesTheLeastRecentlyUsedEntryAndNoFileOfTheUsers) {
  put("notes.txt", std::string(2'000'000, 'n'));
  const DiskCache cache(root(), 1'000'000);
  const std::string content(400'000, 'x');
  cache.write(digest_of("first"), content);
  cache.write(digest_of("second"), content);
  EXPECT_EQ(cache.read(digest_of("first")), content);

  cache.write(digest_of("third"), content);
  EXPECT_FALSE(cache.read(digest_of("second")));
  EXPECT_EQ(cache.read(digest_of("first")), content);
  EXPECT_EQ(cache.read(digest_of("third")), content);
  EXPECT_TRUE(std::filesystem::exists(root() / "notes.txt"));
}

TEST_F(DiskCacheTest, AnEntryUnderAnotherKeyIsMissing) {
  const DiskCache cache(root(), 1'000'000);
  cache.write(digest_of("right"), "content");
  std::filesystem::copy_file(folders_in(root()).at(0),
                             root() / (digest_of("wrong").text() + ".piece"));
  EXPECT_FALSE(cache.read(digest_of("wrong")));
}

using CpuIdentityTest = MadeUpRoot;

TEST_F(CpuIdentityTest, FollowsTheInstructionSetAndNotTheClock) {
  const auto identity = [&](const std::string& description) {
    put("proc/cpuinfo", description);
    return cpu_identity(root());
  };
  EXPECT_EQ(identity("cpu MHz : 800\nflags : avx2"), identity("cpu MHz : 3000\nflags : avx2"));
  EXPECT_NE(identity("flags : avx2"), identity("flags : avx2 avx512f"));
  EXPECT_NE(identity("CPU part : 0xd03"), identity("CPU part : 0xd05"));
}

}  // namespace
}  // namespace parapipe
