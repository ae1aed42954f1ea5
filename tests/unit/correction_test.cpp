#include "tune/correction.h"

#include <gtest/gtest.h>

#include "tables.h"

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

}  // namespace
}  // namespace parapipe
