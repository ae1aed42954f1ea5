// The commands. Each returns its exit status, or throws for main() to report.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_writer.h"
#include "planner/options.h"
#include "runtime/setup.h"

namespace parapipe::cli {

inline constexpr int kDone = 0;
inline constexpr int kFailed = 1;
inline constexpr int kBadInput = 2;
inline constexpr int kInterrupted = 130;

/// Frames that bench and verify hold in memory.
inline constexpr int kMostFrames = 64;
inline constexpr size_t kMostTracedRuns = 200'000;

/// All flags of all commands; each command reads its own.
struct Arguments {
  bool json = false;
  bool modelled = false;
  /// The model or the cost table.
  std::string subject;
  std::string plan;
  std::string input;
  std::string output;
  std::string trace;
  Platform platform;
  InputShapes shapes;
  Mode mode = Mode::kAuto;
  Mapper mapper = Mapper::kAuto;
  Limits limits;
  std::optional<double> time_limit_s;
  std::optional<double> tolerance;
  std::optional<int> frames;
  double seconds = 5;
  std::optional<double> rate;
  bool drop = false;
  /// "tensor" or "rgb24" for frames from a pipe, and what makes pixels into numbers.
  std::string raw;
  std::vector<float> mean{0};
  std::vector<float> deviation{1};
};

int devices_command(const Arguments& arguments);
int inspect_command(const Arguments& arguments);
int profile_command(const Arguments& arguments);
int plan_command(const Arguments& arguments);
int estimate_command(const Arguments& arguments);
int tune_command(const Arguments& arguments);
int demo_command(const Arguments& arguments);
int run_command(const Arguments& arguments);
int bench_command(const Arguments& arguments);
int verify_command(const Arguments& arguments);
int export_command(const Arguments& arguments);

/// `run` on raw frames from a pipe.
int run_from_pipe(const Arguments& arguments);

/// Throws InputError if writing there is bound to fail, or would overwrite an input.
void require_safe_output(const Path& output, const Arguments& arguments);
/// Does nothing without --trace.
void write_trace(const Arguments& arguments, const Pipeline& pipeline, std::vector<TaskRun> runs);

/// Writes the command's result to standard output, in the form asked for.
void print_result(const Arguments& arguments, const Json& document, const std::string& text);
/// Writes a line to standard error.
void print_message(const std::string& message);

}  // namespace parapipe::cli
