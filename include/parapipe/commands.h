// Every command of the `parapipe` program, as a function. The program and the Python package are
// both built on these. docs/commands.md says what each command and each flag does.
//
// A command throws InputError for a bad file or option, and RunError if its work fails before it
// has anything to report.
#pragma once

#include <parapipe/device.h>
#include <parapipe/tensor.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace parapipe::commands {

/// The flags of all the commands. Each setter stands for the flag of the same name, and a command
/// ignores those that it has no flag for.
///
///     commands::plan("costs.json", "out", commands::Options().min_fps(30).seed(7));
///
/// This is a class with hidden fields so that a later release can add a flag without breaking
/// programs that are already compiled.
class Options {
 public:
  Options();
  Options(const Options& other);
  Options& operator=(const Options& other);
  ~Options();

  // What to run on.
  Options& soc(const std::filesystem::path& file_or_built_in_name);
  Options& ort_library(const std::filesystem::path& file);
  Options& power_command(const std::string& command);
  /// The name is "exact" or "half".
  Options& precision(const std::string& name);
  /// Call it once for each unit, processor or engine that is to be left out.
  Options& exclude(const std::string& name);
  /// Call it once for each device that is to join the machine's processors. It has no flag.
  Options& device(std::shared_ptr<const Device> attached);
  /// The numbers of the CPUs to which a plan or a deployment is moved.
  Options& cores(const std::vector<int>& cpus);

  // The frames that go in, and the files that come out.
  Options& input(const std::filesystem::path& frames);
  /// Adds a copy of a frame to those that are measured with, in place of input(). It has no flag,
  /// and run() does not take it. A tensor with no name is for the model's only input.
  Options& input_frame(const Frame& frame);
  /// Call it once for each input whose size is to be fixed.
  Options& shape(const std::string& input_name, const Shape& sizes);
  /// For demo() and run(). The commands that need an output take it as an argument.
  Options& output(const std::filesystem::path& file_or_folder);
  Options& trace(const std::filesystem::path& file);
  Options& record(const std::filesystem::path& runs_file);
  Options& plot(const std::filesystem::path& file);

  // Profiling and searching.
  Options& modelled(bool is_modelled);
  Options& time_limit_s(double seconds);
  Options& mode(const std::string& name);
  Options& mapper(const std::string& name);
  Options& seed(int64_t number);
  Options& min_fps(double fps);
  Options& max_latency_ms(double ms);
  Options& max_power_w(double watts);
  Options& max_cpu(double cores);
  Options& headroom(double fraction);
  Options& tolerance(double fraction);

  // Benchmarks and live frames.
  Options& seconds(double duration);
  Options& frames(int count);
  Options& rate(double fps);
  Options& drop(bool drops);
  /// While the command runs, it then handles the signals that end a process, to restore the clocks.
  Options& set_clocks(bool sets);
  /// The format is "tensor" or "rgb24".
  Options& raw(const std::string& format);
  Options& mean(const std::vector<float>& colours);
  /// Stands for --std.
  Options& deviation(const std::vector<float>& colours);

  // The form of a report's text.
  Options& verbose(bool is_verbose);
  Options& csv(bool gives_csv);

  /// `listener` is called as timed work begins, with the seconds that it may take.
  Options& on_time_limit(std::function<void(double)> listener);
  /// `listener` is called with each line that says how long work is going.
  Options& on_progress(std::function<void(const std::string&)> listener);
  /// `listener` is called with each problem that does not end the command, such as a failed frame.
  Options& on_warning(std::function<void(const std::string&)> listener);

  /// The stored values, whose type only the library knows.
  struct Values;
  const Values& values() const { return *values_; }

 private:
  std::unique_ptr<Values> values_;
};

/// The names that Options::mode() and Options::mapper() take.
std::vector<std::string> mode_names();
std::vector<std::string> mapper_names();

/// What a command has to report, in both of the forms that the program prints.
struct Report {
  /// For people. Its wording may change from one release to the next.
  std::string text;
  /// The document that --json prints. Later releases only add to it.
  std::string json;
  /// Empty if the command succeeded. Otherwise it says what went wrong: no plan meets the limits,
  /// the outputs differ, or some frames failed. The text and the document then have the details.
  std::string failure;
};

// Looking at a machine or a model.
Report devices(const Options& options = {});
Report inspect(const std::filesystem::path& model_or_costs, const Options& options = {});

/// Writes one JSON file to attach to a bug. `subject` is a folder that plan() or tune() has
/// written, or a model, which is then tuned, or empty for the machine alone.
Report bug_report(const std::filesystem::path& subject, const std::filesystem::path& file,
                  const Options& options = {});

// Making and predicting plans. plan() and tune() also take a workload, and then write a deployment.
Report profile(const std::filesystem::path& model, const std::filesystem::path& costs,
               const Options& options = {});
Report plan(const std::filesystem::path& costs, const std::filesystem::path& folder,
            const Options& options = {});
Report estimate(const std::filesystem::path& costs, const std::filesystem::path& plan_file,
                const Options& options = {});
Report calibrate(const std::filesystem::path& costs, const std::filesystem::path& runs_file,
                 const std::filesystem::path& fitted_costs, const Options& options = {});
/// With an empty folder, the plans go to the user's cache, where a Runner with no plan finds them.
Report tune(const std::filesystem::path& model, const std::filesystem::path& folder,
            const Options& options = {});
Report demo(const Options& options = {});
Report compare(const std::filesystem::path& model_or_costs, const Options& options = {});

// Using a plan.

/// An input of "-" is standard input. With raw frames, an output of "-" is standard output.
Report run(const std::filesystem::path& model, const std::filesystem::path& plan_file,
           const Options& options = {});
Report bench(const std::filesystem::path& model, const std::filesystem::path& plan_file,
             const Options& options = {});
/// `bench` on a deployment.
Report bench_deployment(const std::filesystem::path& deployment, const Options& options = {});
Report verify(const std::filesystem::path& model, const std::filesystem::path& plan_file,
              const Options& options = {});
/// The `export` command, whose name is a keyword in C++.
Report export_pieces(const std::filesystem::path& model, const std::filesystem::path& plan_file,
                     const std::filesystem::path& folder, const Options& options = {});

}  // namespace parapipe::commands
