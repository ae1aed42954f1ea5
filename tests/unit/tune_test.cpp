#include <gtest/gtest.h>

#include "tables.h"
#include "tuner/choice.h"
#include "tuner/correction.h"

namespace parapipe {
namespace {

TEST(Correction, MovesAProcessorAsFarAsItsTasksCoverTheModel) {
  CostTable table = table_from(R"(
    "processors": [{"name": "a"}, {"name": "b"}],
    "operators": [{"name": "heavy", "ms": {"a": 99, "b": 99}},
                  {"name": "light", "ms": {"a": 1, "b": 1}}],
    "edges": [{"from": "heavy", "to": "light", "bytes": 0}])");
  const Lane lane{1, {{0, {0}}, {1, {1}}}};
  correct_by_runs(table, {{lane, {0, 198}, {198, 201}}});
  EXPECT_NEAR(table.ms[0][0], 198, 1);
  EXPECT_NEAR(table.ms[0][1], 101, 0.1);  // though its one task took three times as long
  EXPECT_GT(table.ms[1][1], 1.5);
}

TEST(Choice, KeepsTheReplicasForThroughputUnlessAPlanLeadsByMoreThanTheSpread) {
  const auto chosen = [](double team_fps) {
    const Lane lane{1, {{0, {0}}}};
    const Entry team{"team", Plan{{lane}}, Measurement{.latency_ms = 10, .fps = team_fps}};
    const Entry replicas{"replicas", Plan{{lane, lane}},
                         Measurement{.latency_ms = 30, .fps = 100, .spread = 0.1}, "replicas"};
    Findings findings{table_from(R"("processors": [{"name": "a"}],
                                    "operators": [{"name": "op", "ms": {"a": 1}}])")};
    choose_by_measurement({team, replicas}, {}, findings);
    EXPECT_EQ(findings.front[findings.ends().latency].name, "team");
    return findings.front[findings.ends().throughput].name;
  };
  EXPECT_EQ(chosen(90), "replicas");
  EXPECT_EQ(chosen(99.9), "replicas");
  EXPECT_EQ(chosen(108), "replicas");
  EXPECT_EQ(chosen(112), "team");
}

}  // namespace
}  // namespace parapipe
