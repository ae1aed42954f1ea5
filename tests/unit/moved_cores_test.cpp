#include "runtime/moved_cores.h"

#include <gtest/gtest.h>

#include "platform/cpus.h"

namespace parapipe {
namespace {

/// Little cores 0 to 3, and big cores 4 to 7, of which the process may not use 4.
Topology four_little_and_four_big() {
  Topology topology;
  for (int cpu = 0; cpu < 8; ++cpu)
    topology.cpus.push_back({.number = cpu, .design = cpu < 4 ? 1 : 0});
  topology.cpus[4].allowed = false;
  topology.cpus[4].unusable = "outside the affinity mask";
  return topology;
}

std::vector<Processor> two_big_one_little_and_an_npu() {
  Processor on_ncnn = cpu_processor({5});
  on_ncnn.name = "ncnn:cpu5";
  return {cpu_processor({4, 5, 0}, 15),
          on_ncnn,
          {.name = "npu", .kind = "npu", .units = {"npu"}, .driver = "cpu3"}};
}

std::vector<Processor> moved_to(const std::vector<int>& cores) {
  const std::vector<Processor> processors = two_big_one_little_and_an_npu();
  return CoreMoves(processors, cores, four_little_and_four_big())
      .applied_to(PlanScope({}, {}, processors))
      .processors;
}

TEST(CoreMoves, GiveEachCoreOneOfItsKindInWhateverOrderTheyAreListed) {
  const std::vector<Processor> moved = moved_to({6, 2, 7});
  EXPECT_EQ(names_of(moved), (std::vector<std::string>{"cpu6-7,2/15", "ncnn:cpu7", "npu"}));
  EXPECT_EQ(cpus_of(moved[0]), (std::vector{6, 7, 2}));
  EXPECT_EQ(moved[2].driver, "cpu7");
}

TEST(CoreMoves, LeaveWhatMayStay) {
  const std::vector<Processor> moved = moved_to({0, 3, 5, 6, 7});
  EXPECT_EQ(moved[0].name, "cpu6,5,0/15");
  EXPECT_EQ(moved[2].driver, "cpu3");
}

TEST(CoreMoves, AreRefusedWithTheirCause) {
  const auto refuses = [](const std::vector<int>& cores, const char* words) {
    try {
      moved_to(cores);
      ADD_FAILURE() << "not refused: " << words;
    } catch (const InputError& error) {
      EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
    }
  };
  refuses({1, 2, 7}, "no core of its kind");
  refuses({6, 7}, "cannot move to 2 cores");
  refuses({1, 4, 7}, "outside the affinity mask");
  refuses({1, 7, 7}, "cpu7 twice");
  refuses({1, 7, 8}, "does not have");
}

}  // namespace
}  // namespace parapipe
