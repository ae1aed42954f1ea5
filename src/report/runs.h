// What the commands that execute a plan print: `run`, `bench` and `verify`.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "formats/plan.h"
#include "report/rendering.h"
#include "runtime/verify.h"

namespace parapipe {

struct FailedFrame {
  /// Frames count from 0, in the order in which they were read.
  uint64_t number = 0;
  std::string error;
};

/// `run` on frames from files, or on one random frame.
struct FileRunResult {
  int frames = 0;
  std::vector<FailedFrame> failed;
  /// By name, the outputs of the first frame that did not fail.
  std::map<std::string, TensorType> outputs;
  double elapsed_ms = 0;
  /// The file or folder that outputs were written to. Empty if none were written.
  std::string destination;
  /// The results of earlier runs that are still there.
  std::vector<std::string> stale;
};
Rendering render_run(const FileRunResult& result);

/// `run` on raw frames.
struct RawRunResult {
  /// All that were read, including those that were dropped or failed.
  int64_t frames = 0;
  uint64_t dropped = 0;
  std::vector<FailedFrame> failed;
  std::vector<std::string> stale;
};
Rendering render_run(const RawRunResult& result);

/// Says how many frames failed. Empty if none did.
std::string failure_of(const std::vector<FailedFrame>& failed);

struct BenchResult {
  /// With --rate: how fast the frames came, and how many of them were dropped.
  struct FixedRate {
    double fps = 0;
    int dropped = 0;
  };
  struct Energy {
    double frame_mj = 0;
    /// The mean power of the whole board, which includes its idle power.
    double power_w = 0;
    double idle_w = 0;
    /// How it was measured or modelled.
    std::string source;
  };
  /// The fractions of its time that a unit spent on each thing. They add up to 1.
  struct UnitShares {
    std::string name;
    double computing = 0;
    double dispatching = 0;
    double waiting = 0;
  };

  std::string plan_name;
  Measurement measured;
  std::optional<FixedRate> rate;
  std::optional<Energy> energy;
  std::vector<UnitShares> units;
};
Rendering render_bench(const BenchResult& result);

Rendering render_verdict(const Verdict& verdict);

/// Says where the outputs first differ, or that nothing was compared. Empty if they agree.
std::string failure_of(const Verdict& verdict);

}  // namespace parapipe
