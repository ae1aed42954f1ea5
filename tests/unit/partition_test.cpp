#include "planner/partition.h"

#include <gtest/gtest.h>

#include <bit>

#include "planner/width.h"
#include "tables.h"

namespace parapipe {
namespace {

using Branches = std::vector<Branch>;

TEST(Partition, GivesTheStemEachModuleAndTheTail) {
  // 0 > 1 > {2 > 3, 4} > 5 > 6 > {7, skip} > 8 > 9
  const Dag dag(
      10, {{0, 1}, {1, 2}, {2, 3}, {1, 4}, {3, 5}, {4, 5}, {5, 6}, {6, 7}, {7, 8}, {6, 8}, {8, 9}});
  const std::vector<Subgraph> found = partition(dag);
  ASSERT_EQ(found.size(), 4);
  EXPECT_EQ(found[0].branches, (Branches{{0, 1}}));
  EXPECT_EQ(found[1].branches, (Branches{{2, 3}, {4}, {5}}));
  EXPECT_EQ(found[2].branches, (Branches{{6}, {7}, {8}}));
  EXPECT_EQ(found[3].branches, (Branches{{9}}));
  EXPECT_EQ(parallelism(dag, found[1]), 2);
  EXPECT_EQ(parallelism(dag, found[2]), 1);
}

TEST(Partition, KeepsSeveralInputsAndOutputsInOneSubgraphEach) {
  const std::vector<Subgraph> found = partition(Dag(5, {{0, 2}, {1, 2}, {2, 3}, {2, 4}}));
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(found[0].branches, (Branches{{0}, {1}, {2}}));
  EXPECT_EQ(found[1].branches, (Branches{{3}, {4}}));
}

int widest_by_brute_force(const Dag& dag) {
  std::vector<unsigned> ancestors(dag.size(), 0);
  for (int node = 0; node < dag.size(); ++node) {
    for (const Arc& arc : dag.predecessors(node)) {
      ancestors[node] |= ancestors[arc.node] | 1U << arc.node;
    }
  }
  int widest = 0;
  for (unsigned set = 1; set < 1U << dag.size(); ++set) {
    const auto is_tied = [&](int node) {
      return (set >> node & 1U) != 0 && (ancestors[node] & set) != 0;
    };
    if (std::ranges::none_of(indices(dag.size()), is_tied)) {
      widest = std::max(widest, std::popcount(set));
    }
  }
  return widest;
}

TEST(Partition, ParallelismIsTheLargestSetOfIndependentOperators) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const Dag dag = random_dag(random, 11, 10 + below(random, 40));
    int widest = 0;
    for (const Subgraph& subgraph : partition(dag)) {
      widest = std::max(widest, parallelism(dag, subgraph));
    }
    EXPECT_EQ(widest, widest_by_brute_force(dag)) << "seed " << seed;
  }
}

TEST(Partition, FindsTheWidthOfALargeGraphWhoseChainsAllCrossOneSpine) {
  // Many sources feed a chain, each of whose nodes has a sink. The sources are the widest set.
  constexpr int kSources = 30'000;
  constexpr int kSpine = 20'000;
  std::vector<Edge> edges;
  for (const int source : indices(kSources)) edges.push_back({source, kSources});
  for (int node = kSources; node < kSources + kSpine; ++node) {
    if (node > kSources) edges.push_back({node - 1, node});
    edges.push_back({node, node + kSpine});
  }
  EXPECT_EQ(width(Dag(kSources + 2 * kSpine, edges)), kSources);
}

TEST(Dag, FindsTheMembersOfACycle) {
  std::vector<int> cycle = find_cycle(Dag(5, {{0, 1}, {1, 2}, {2, 3}, {3, 1}, {3, 4}}));
  std::ranges::sort(cycle);
  EXPECT_EQ(cycle, (std::vector{1, 2, 3}));
  EXPECT_TRUE(find_cycle(Dag(3, {{0, 1}, {0, 2}, {1, 2}})).empty());
}

}  // namespace
}  // namespace parapipe
