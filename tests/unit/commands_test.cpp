#include <gtest/gtest.h>

#include "api/commands/arguments.h"
#include "report/front.h"
#include "tables.h"
#include "tuner/planning.h"

namespace parapipe {
namespace {

TEST(Options, ReachTheSearch) {
  const auto options = commands::Options().seed(7).mode("pipe-only").min_fps(30).time_limit_s(2);
  const SearchOptions search = search_options_from(options.values(), /*default_time_limit_s=*/25);
  EXPECT_EQ(search.seed, 7U);
  EXPECT_EQ(search.mode, Mode::kPipeOnly);
  EXPECT_EQ(search.limits.min_fps, 30);
  EXPECT_LE(search.deadline.remaining_ms(), 2000);
}

TEST(Options, RefuseWhatNoCommandCouldUse) {
  EXPECT_THROW(commands::Options().frames(0), InputError);
  EXPECT_THROW(commands::Options().rate(-1), InputError);
  EXPECT_THROW(commands::Options().seconds(kInfinity), InputError);
  EXPECT_THROW(commands::Options().raw("yuv"), InputError);
}

TEST(Report, ShowsWhatTheResultHoldsAndWorksNothingOut) {
  TuneResult result = plan_from_costs(table_from(R"(
    "processors": [{"name": "a"}], "operators": [{"name": "op", "ms": {"a": 1}}])"),
                                      {});
  result.was_cut_short = true;
  result.front.at(0).analysis.value().bottleneck = "as analysed";
  result.front.at(0).analysis.value().latency_gap = 0.25;
  result.front.at(0).ends = {"throughput"};

  const Rendering rendering = render_plan(result, "out");
  EXPECT_EQ(rendering.document.at("cut_short"), true);
  EXPECT_FALSE(rendering.document.contains("latency"));
  EXPECT_EQ(rendering.document.at("throughput").at("gap").at("latency"), 0.25);
  EXPECT_NE(rendering.text.find("throughput.json: as analysed"), std::string::npos);
}

}  // namespace
}  // namespace parapipe
