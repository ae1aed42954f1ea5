// The options of a command as the library sees them, and what all the commands share.
#pragma once

#include <parapipe/commands.h>

#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "frames/sample_frames.h"
#include "planner/options.h"
#include "report/rendering.h"
#include "runtime/setup.h"

namespace parapipe {

/// An empty path or an absent number means that the option was not given.
struct commands::Options::Values {
  Platform platform;

  GivenFrames input;
  InputShapes shapes;
  Path output;
  Path trace;
  Path record;
  Path plot;

  bool modelled = false;
  std::optional<double> time_limit_s;
  std::string mode = "auto";
  std::string mapper = "auto";
  unsigned seed = 0;
  std::optional<double> min_fps;
  std::optional<double> max_latency_ms;
  std::optional<double> max_power_w;
  std::optional<double> max_cpu;
  std::optional<double> headroom;
  std::optional<double> tolerance;

  std::optional<double> seconds;
  std::optional<int> frames;
  std::optional<double> rate;
  bool drop = false;
  bool set_clocks = false;
  /// "tensor" or "rgb24". Empty if the frames are in files.
  std::string raw;

  bool verbose = false;
  bool csv = false;

  Progress progress;
  Progress warn;
  std::function<void(double)> on_time_limit;
};

using Arguments = commands::Options::Values;

/// The one place where a command's options become the planner's. Call it first in a command,
/// because the time limit counts from the call. Throws InputError for a bad name or number.
SearchOptions search_options_from(const Arguments& arguments, double default_time_limit_s);

/// Tells a cost table from a model, by the file's extension or else by its first character.
bool is_json_file(const Path& path);

/// Loads a model, with the input sizes that the arguments fix.
Model load_sized_model(const Path& file, const Arguments& arguments);

/// Throws InputError if writing `output` would overwrite the model's file, its external data, the
/// SoC file or a frame of --input. An empty path passes.
void require_no_input_at(const Path& output, const Model& model, const Arguments& arguments);

/// With --csv, the text is the rendering's table, if it has one.
commands::Report to_report(const Rendering& rendering, const Arguments& arguments,
                           std::string failure = "");

}  // namespace parapipe
