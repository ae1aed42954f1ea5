#include "tuner/preparation.h"

#include <ctime>
#include <set>

#include "base/dtype.h"
#include "base/text.h"
#include "formats/cost_table.h"
#include "frames/sample_frames.h"
#include "onnx/made_up_frames.h"
#include "platform/clocks.h"
#include "tuner/budget.h"

namespace parapipe {
namespace {

constexpr int kRandomFrames = 3;

/// How many engines the user has installed or described beyond those that are always there. A GPU's
/// driver counts as one too.
int further_engines(const Machine& machine) {
  std::set<std::pair<std::string, std::string>> engines;
  for (int p = 0; p < isize(machine.processors); ++p) {
    const Abilities& abilities = machine.abilities[p];
    if (abilities.runs_everything || abilities.is_always_there) continue;
    engines.insert({machine.processors[p].engine.name, machine.processors[p].engine.device});
  }
  return isize(engines);
}

}  // namespace

Preparation::Preparation(const Model& model, const Platform& platform, const GivenFrames& input,
                         int most_frames, const Deadline& deadline, const Progress& progress)
    : progress_(progress), compiler_(platform.compiler_for(model)) {
  compiler_.expect_many_plans();
  const std::optional<double> chosen_limit_mb = chosen_memory_limit_mb();
  const double before_mb = read_memory_in_use().resident_mb - weights_mb(model) - graph_mb(model);

  FrameFunction defaults = measure_loading(chosen_limit_mb);
  frames_ = sample_frames(model, input, {}, 1, 1);

  // The engine's threads spin after a run, which would spoil the timing of the cores.
  machine_ = platform.discover();
  report_setting(input.empty());
  measure_running(defaults, input.empty(), deadline);

  most_mb_ = usual_memory_limit_mb(footprint_, before_mb, further_engines(machine_));
  if (std::ranges::any_of(machine_.abilities, &Abilities::compiles_slowly)) {
    // A piece that has to make room would have to be compiled again.
    constexpr double kShareForKeptPieces = 0.6;
    const MemoryReading memory = read_memory_in_use();
    most_mb_ = std::max(most_mb_, memory.resident_mb + kShareForKeptPieces * memory.available_mb);
  }
  most_mb_ = chosen_limit_mb.value_or(most_mb_);
  if (const int count = affordable_frames(most_frames, deadline); count > 1) {
    frames_ = sample_frames(model, input, {}, count, std::min(count, kRandomFrames));
  }

  // The uncut model must fit in the place of the defaults, beside a frame's expected outputs.
  const Plan uncut{{uncut_lane(model.dag, 0)}};
  const double uncut_mb = memory_to_load_mb(footprint_, model, uncut, /*is_lowered=*/false);
  const double defaults_mb = footprint_.loaded_mb + footprint_.running_mb;
  require_memory(model.name, uncut_mb + footprint_.outputs_mb - defaults_mb, read_memory_in_use(),
                 chosen_limit_mb);

  plans_.emplace(compiler_, footprint_, most_mb_, std::move(defaults));
  std::vector<Processor> all = machine_.processors;
  all.insert(all.end(), machine_.half_processors.begin(), machine_.half_processors.end());
  plans_->set_processors(std::move(all));
  watch_.emplace([cpus = cpus_in_use(machine_)] { return read_cpus("/", cpus); });
}

FrameFunction Preparation::measure_loading(const std::optional<double>& chosen_limit_mb) {
  const Model& model = compiler_.model();
  const double expected_mb = compiler_.inspector().bytes_to_load() / kBytesPerMb;
  const MemoryReading before = read_memory_in_use();
  require_memory(model.name, expected_mb, before, chosen_limit_mb);

  const double began_ms = now_ms();
  FrameFunction defaults = compiler_.inspector().load_to_time_defaults();
  footprint_.load_ms = now_ms() - began_ms;

  // The process's peak tells of this load only if the load has raised it.
  const MemoryReading after = read_memory_in_use();
  footprint_.loaded_mb = std::max(0.0, after.resident_mb - before.resident_mb);
  footprint_.loading_mb = after.peak_mb > before.peak_mb
                              ? after.peak_mb - before.resident_mb
                              : std::max(expected_mb, footprint_.loaded_mb);
  return defaults;
}

void Preparation::measure_running(const FrameFunction& run, bool is_random_frame,
                                  const Deadline& deadline) {
  const auto time_a_frame = [&] {
    const double began_ms = now_ms();
    const std::clock_t cpu_before = std::clock();
    footprint_.outputs_mb = frame_mb(run(frames_.front()));
    footprint_.frame_ms = now_ms() - began_ms;

    const double cpu_ms = 1000.0 * (std::clock() - cpu_before) / CLOCKS_PER_SEC;
    footprint_.core_frame_ms = std::max(footprint_.frame_ms, cpu_ms);
  };

  try {
    // The engine keeps the memory that a run has needed.
    const double before_mb = read_memory_in_use().resident_mb;
    time_a_frame();
    footprint_.running_mb =
        std::max(footprint_.outputs_mb, read_memory_in_use().resident_mb - before_mb);
    footprint_.inputs_mb = frame_mb(frames_.front());

    // The first frame is slower than the rest.
    constexpr double kShareForSecondFrame = 0.02;
    if (can_afford(footprint_.frame_ms, deadline.share(kShareForSecondFrame))) time_a_frame();
  } catch (const RunError& error) {
    fail(
        "the uncut model fails on frame 0: {}{}", error.what(),
        is_random_frame ? "; the frame was random, so a real one given with --input may help" : "");
  }
}

/// Every plan is checked on every frame, and each frame is held with its expected outputs. A check
/// runs two frames in any case.
int Preparation::affordable_frames(int most_frames, const Deadline& deadline) const {
  constexpr double kShareOfTime = 0.025;
  constexpr double kShareOfMemory = 0.1;
  int count = most_frames;
  while (count > 2 && !can_afford(count * footprint_.core_frame_ms, deadline.share(kShareOfTime))) {
    --count;
  }
  const double each_mb = footprint_.inputs_mb + footprint_.outputs_mb;
  while (count > 1 && count * each_mb > kShareOfMemory * most_mb_) --count;
  return count;
}

void Preparation::report_setting(bool is_random_frame) const {
  const Model& model = compiler_.model();
  progress_("{}: {} on {}", model.name, counted(isize(model.operators), "operator"),
            quoted_list(names_of(machine_.processors)));
  for (const std::string& warning : clock_warnings("/", cpus_in_use(machine_))) {
    progress_("warning: {}", warning);
  }

  if (is_random_frame && has_a_loop(model)) {
    progress_("warning: the model has a Loop; if it does not end on random frames, give --input");
  }

  for (const Port& port : model.inputs) {
    const std::string profiled = shape_text(frames_.front().at(port.name).shape());
    if (port.axes_text() == profiled) continue;
    progress_("input '{}' is {}; profiling it at {}{}", port.name, port.axes_text(), profiled,
              is_random_frame ? " (see --shape and --input)" : "");
  }
}

}  // namespace parapipe
