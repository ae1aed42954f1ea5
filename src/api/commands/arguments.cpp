#include "api/commands/arguments.h"

#include <fstream>
#include <limits>

#include "base/dtype.h"
#include "base/text.h"
#include "onnx/onnx_model.h"

namespace parapipe {
namespace {

void require_above_zero(const char* what, double value) {
  const bool is_valid = value > 0 && value < kInfinity;
  if (!is_valid) refuse("the {} must be above 0, not {}", what, value);
}

}  // namespace

SearchOptions search_options_from(const Arguments& arguments, double default_time_limit_s) {
  const double time_limit_s = arguments.time_limit_s.value_or(default_time_limit_s);
  SearchOptions search =
      search_options(arguments.mode, arguments.mapper, time_limit_s, arguments.min_fps,
                     arguments.max_latency_ms, arguments.max_power_w);
  search.limits.max_cpu_cores = arguments.max_cpu.value_or(kInfinity);
  search.seed = arguments.seed;
  search.progress = arguments.progress;
  if (arguments.on_time_limit) arguments.on_time_limit(time_limit_s);
  return search;
}

bool is_json_file(const Path& path) {
  constexpr char kStartOfByteOrderMark = '\xEF';
  if (path.extension() == ".onnx") return false;
  if (path.extension() == ".json") return true;

  std::ifstream file(path, std::ios::binary);
  char first = 0;
  file >> first;
  return first == '{' || first == kStartOfByteOrderMark;
}

Model load_sized_model(const Path& file, const Arguments& arguments) {
  return arguments.platform.sized_model(load_model(file), arguments.shapes);
}

void require_no_input_at(const Path& output, const Model& model, const Arguments& arguments) {
  for (const Path& read : {Path(model.name), arguments.input.path, Path(arguments.platform.soc)}) {
    require_distinct(output, read);
  }
  for (const Path& read : model.onnx->data_files) require_distinct(output, read);

  // A folder of frames may have a folder for each frame.
  const Path extension = output.extension();
  if (extension != ".npy" && extension != ".npz" && extension != ".pb") return;
  const Path folder = output.parent_path().filename();
  for (const Path& frame : {output.filename(), folder / output.filename()}) {
    if (!arguments.input.path.empty()) require_distinct(output, arguments.input.path / frame);
  }
}

commands::Report to_report(const Rendering& rendering, const Arguments& arguments,
                           std::string failure) {
  const bool gives_csv = arguments.csv && !rendering.table.empty();
  return {gives_csv ? to_csv(rendering.table) : rendering.text, to_text(rendering.document),
          std::move(failure)};
}

namespace commands {

std::vector<std::string> mode_names() { return {kModeNames.begin(), kModeNames.end()}; }

std::vector<std::string> mapper_names() { return {kMapperNames.begin(), kMapperNames.end()}; }

Options::Options() : values_(std::make_unique<Values>()) {}

Options::Options(const Options& other) : values_(std::make_unique<Values>(*other.values_)) {}

Options& Options::operator=(const Options& other) {
  if (this != &other) *values_ = *other.values_;
  return *this;
}

Options::~Options() = default;

Options& Options::soc(const Path& file_or_built_in_name) {
  values_->platform.soc = file_or_built_in_name;
  return *this;
}

Options& Options::ort_library(const Path& file) {
  values_->platform.ort_library = file;
  return *this;
}

Options& Options::power_command(const std::string& command) {
  values_->platform.power_command = command;
  return *this;
}

Options& Options::precision(const std::string& name) {
  if (name != "exact" && name != "half") {
    refuse("the precision must be 'exact' or 'half', not '{}'", name);
  }
  values_->platform.selection.allows_half = name == "half";
  return *this;
}

Options& Options::exclude(const std::string& name) {
  values_->platform.selection.excluded.push_back(name);
  return *this;
}

Options& Options::device(std::shared_ptr<const Device> attached) {
  values_->platform.devices.push_back(std::move(attached));
  return *this;
}

Options& Options::cores(const std::vector<int>& cpus) {
  values_->platform.cores = cpus;
  return *this;
}

Options& Options::input(const Path& frames) {
  values_->input.path = frames;
  return *this;
}

Options& Options::input_frame(const Frame& frame) {
  Frame& copy = values_->input.in_memory.emplace_back();
  for (const auto& [name, tensor] : frame) {
    copy[name] = copy_of(tensor.type(), tensor.shape(), tensor.data());
  }
  return *this;
}

Options& Options::shape(const std::string& input_name, const Shape& sizes) {
  values_->shapes[input_name] = sizes;
  return *this;
}

Options& Options::output(const Path& file_or_folder) {
  values_->output = file_or_folder;
  return *this;
}

Options& Options::trace(const Path& file) {
  values_->trace = file;
  return *this;
}

Options& Options::record(const Path& runs_file) {
  values_->record = runs_file;
  return *this;
}

Options& Options::plot(const Path& file) {
  values_->plot = file;
  return *this;
}

Options& Options::modelled(bool is_modelled) {
  values_->modelled = is_modelled;
  return *this;
}

// search_options() checks the time limit, the mode, the mapper and the limits.

Options& Options::time_limit_s(double seconds) {
  values_->time_limit_s = seconds;
  return *this;
}

Options& Options::mode(const std::string& name) {
  values_->mode = name;
  return *this;
}

Options& Options::mapper(const std::string& name) {
  values_->mapper = name;
  return *this;
}

Options& Options::seed(int64_t number) {
  constexpr int64_t kLargestSeed = std::numeric_limits<unsigned>::max();
  if (number < 0 || number > kLargestSeed) {
    refuse("the seed must be from 0 to {}, not {}", kLargestSeed, number);
  }
  values_->seed = static_cast<unsigned>(number);
  return *this;
}

Options& Options::min_fps(double fps) {
  values_->min_fps = fps;
  return *this;
}

Options& Options::max_latency_ms(double ms) {
  values_->max_latency_ms = ms;
  return *this;
}

Options& Options::max_power_w(double watts) {
  values_->max_power_w = watts;
  return *this;
}

Options& Options::max_cpu(double cores) {
  require_above_zero("most CPU time", cores);
  values_->max_cpu = cores;
  return *this;
}

Options& Options::headroom(double fraction) {
  constexpr double kMostHeadroom = 10;
  const bool is_valid = fraction >= 0 && fraction <= kMostHeadroom;
  if (!is_valid) {
    refuse("the headroom is a fraction from 0 to {:g}, such as 0.2 for 20%, not {}", kMostHeadroom,
           fraction);
  }
  values_->headroom = fraction;
  return *this;
}

Options& Options::tolerance(double fraction) {
  values_->tolerance = fraction;
  return *this;
}

Options& Options::seconds(double duration) {
  require_above_zero("number of seconds", duration);
  values_->seconds = duration;
  return *this;
}

Options& Options::frames(int count) {
  require_above_zero("number of frames", count);
  values_->frames = count;
  return *this;
}

Options& Options::rate(double fps) {
  require_above_zero("rate", fps);
  values_->rate = fps;
  return *this;
}

Options& Options::drop(bool drops) {
  values_->drop = drops;
  return *this;
}

Options& Options::set_clocks(bool sets) {
  values_->set_clocks = sets;
  return *this;
}

Options& Options::raw(const std::string& format) {
  const std::vector<std::string> formats = {"tensor", "rgb24"};
  if (!contains(formats, format)) {
    refuse("there is no raw format '{}'{}", format, suggestion(format, formats));
  }
  values_->raw = format;
  return *this;
}

Options& Options::mean(const std::vector<float>& colours) {
  values_->input.pixels.mean = colours;
  return *this;
}

Options& Options::deviation(const std::vector<float>& colours) {
  values_->input.pixels.deviation = colours;
  return *this;
}

Options& Options::verbose(bool is_verbose) {
  values_->verbose = is_verbose;
  return *this;
}

Options& Options::csv(bool gives_csv) {
  values_->csv = gives_csv;
  return *this;
}

Options& Options::on_time_limit(std::function<void(double)> listener) {
  values_->on_time_limit = std::move(listener);
  return *this;
}

Options& Options::on_progress(std::function<void(const std::string&)> listener) {
  values_->progress = Progress(std::move(listener));
  return *this;
}

Options& Options::on_warning(std::function<void(const std::string&)> listener) {
  values_->warn = Progress(std::move(listener));
  return *this;
}

}  // namespace commands
}  // namespace parapipe
