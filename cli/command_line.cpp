#include "command_line.h"

#include <parapipe/error.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace parapipe::cli {
namespace {

using commands::Options;

/// The files that a command takes as arguments, and not as options.
struct Files {
  /// The model or the cost table.
  std::string subject;
  std::string plan;
  std::string runs;
  std::string output;
};

using Command = commands::Report (*)(const Files&, const Options&);

/// What the flags fill in while the command line is parsed.
struct Parsed {
  Command command = nullptr;
  Files files;
  Options options;
  bool prints_json = false;
  std::vector<std::string> program;
  bool tunes_after_program = false;
};

/// Parses sizes such as 1x3x224x224. Returns nothing if the text is anything else.
std::optional<Shape> parse_sizes(std::string_view text) {
  Shape sizes;
  while (true) {
    const std::string_view digits = text.substr(0, text.find_first_of("xX,"));
    int64_t size = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), size);
    const bool is_whole_number = error == std::errc() && end == digits.data() + digits.size();
    if (!is_whole_number || size < 0) return std::nullopt;

    sizes.push_back(size);
    if (digits.size() == text.size()) return sizes;
    text.remove_prefix(digits.size() + 1);
  }
}

/// Adds the shape in a text like NAME=1x3x224x224, where the name may itself hold '='.
void add_shape(const std::string& text, std::map<std::string, Shape>& shapes) {
  const size_t equals = text.rfind('=');
  std::optional<Shape> sizes;
  if (equals != std::string::npos) sizes = parse_sizes(std::string_view(text).substr(equals + 1));
  if (!sizes) {
    throw InputError("--shape " + text +
                     ": expected an input's name and sizes, like x=1x3x224x224");
  }

  const std::string name = text.substr(0, equals);
  const bool is_new = shapes.emplace(name, *sizes).second;
  if (!is_new) throw InputError("--shape gives input '" + name + "' twice");
}

/// A validator in CLI11's form: it returns what is wrong with the text, or nothing at all.
std::string check_above_zero(const std::string& text) {
  double value = 0;
  const bool is_valid = CLI::detail::lexical_cast(text, value) && value > 0 && std::isfinite(value);
  return is_valid ? "" : "expected a number above 0, found " + text;
}

/// Adds flags to one command. Most of them pass their value straight to a setter of Options.
class Flags {
 public:
  template <typename Value>
  using Setter = Options& (Options::*)(Value);

  Flags(CLI::App& command, Parsed& parsed) : command_(command), parsed_(parsed) {}

  /// Ends the command's help with a call of it. `arguments` are those after the command's name.
  Flags& example(const std::string& arguments) {
    command_.footer("Example:\n  parapipe " + command_.get_name() + " " + arguments);
    return *this;
  }

  // Kinds of flag.

  Flags& required(const char* name, std::string Files::* file, const char* help) {
    command_.add_option(name, parsed_.files.*file, help)->required();
    return *this;
  }

  Flags& optional(const char* name, std::string Files::* file, const char* help) {
    command_.add_option(name, parsed_.files.*file, help);
    return *this;
  }

  Flags& path(const char* name, Setter<const std::filesystem::path&> setter, const char* help) {
    add<std::string>(name, setter, help)->type_name("PATH");
    return *this;
  }

  template <typename Number>
  Flags& positive(const char* name, Setter<Number> setter, const char* help) {
    add<Number>(name, setter, help)->check(check_above_zero)->type_name("NUMBER");
    return *this;
  }

  Flags& on_off(const char* name, Setter<bool> setter, const char* help) {
    const auto set = [&options = parsed_.options, setter](int64_t count) {
      (options.*setter)(count > 0);
    };
    command_.add_flag_function(name, set, help);
    return *this;
  }

  Flags& choice(const char* name, Setter<const std::string&> setter,
                const std::vector<std::string>& choices, const char* help) {
    add<std::string>(name, setter, help)->check(CLI::IsMember(choices));
    return *this;
  }

  Flags& colours(const char* name, Setter<const std::vector<float>&> setter, const char* help) {
    CLI::Option* option = add<std::vector<float>>(name, setter, help);
    option->delimiter(',')->allow_extra_args(false)->type_name("R,G,B");
    return *this;
  }

  // Flags that several commands have.

  Flags& json() {
    command_.add_flag("--json", parsed_.prints_json, "Print one JSON document");
    return *this;
  }

  Flags& csv() {
    on_off("--csv", &Options::csv, "Print only the table, as CSV");
    command_.get_option("--csv")->excludes("--json");
    return *this;
  }

  Flags& model() { return required("model", &Files::subject, "An ONNX file"); }

  Flags& costs() { return required("costs", &Files::subject, "A cost table"); }

  Flags& plan() { return required("--plan", &Files::plan, "A plan file"); }

  Flags& ort_library() {
    return path("--ort-library", &Options::ort_library, "ONNX Runtime's shared library");
  }

  Flags& platform() {
    path("--soc", &Options::soc,
         "A SoC file, or a311d, a1000, orin, pi5 or rk3588; default: discover the processors");
    return ort_library();
  }

  Flags& input() {
    path("--input", &Options::input,
         "An .npz, .npy, .pb, JPEG or PNG frame, or a folder of them; default: random");
    colours("--mean", &Options::mean, "For pictures: taken from each colour, scaled to 0..1");
    return colours("--std", &Options::deviation,
                   "For pictures: each colour is then divided by this");
  }

  Flags& trace() { return path("--trace", &Options::trace, "Write a Chrome trace of every task"); }

  Flags& power_command() {
    add<std::string>("--power-command", &Options::power_command, "A command that prints watts")
        ->type_name("COMMAND");
    return *this;
  }

  Flags& drop() {
    return on_off("--drop", &Options::drop,
                  "When frames come too fast, drop the oldest waiting one");
  }

  Flags& set_clocks() {
    return on_off("--set-clocks", &Options::set_clocks,
                  "Set the plan's clocks, and restore them at the end");
  }

  Flags& cores() {
    add<std::vector<int>>("--cores", &Options::cores,
                          "Move the plan to these CPUs, of the same kinds as its own")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("N,N");
    return *this;
  }

  Flags& tolerance() {
    return positive("--tolerance", &Options::tolerance,
                    "The error allowed, as a fraction of the largest output");
  }

  Flags& time_limit() {
    return positive("--time-limit", &Options::time_limit_s, "Seconds for the whole command");
  }

  Flags& shapes() {
    const auto set = [&options = parsed_.options](const std::vector<std::string>& texts) {
      std::map<std::string, Shape> shapes;
      for (const std::string& text : texts) add_shape(text, shapes);
      for (const auto& [name, sizes] : shapes) options.shape(name, sizes);
    };
    command_.add_option_function<std::vector<std::string>>("--shape", set, "Fix an input's size")
        ->type_name("NAME=1x3x224x224")
        ->allow_extra_args(false);
    return *this;
  }

  Flags& precision() {
    return choice("--precision", &Options::precision, {"exact", "half"},
                  "half also offers fp16 and bf16 processors; default exact");
  }

  Flags& exclusions() {
    const auto set = [&options = parsed_.options](const std::vector<std::string>& names) {
      for (const std::string& name : names) options.exclude(name);
    };
    command_
        .add_option_function<std::vector<std::string>>("--exclude", set,
                                                       "Leave out a unit, a processor or an engine")
        ->type_name("NAME")
        ->allow_extra_args(false);
    return *this;
  }

  Flags& modelled() {
    return on_off("--modelled", &Options::modelled,
                  "Estimate the costs for the SoC instead of measuring");
  }

  Flags& search() {
    choice("--mode", &Options::mode, commands::mode_names(), "Which shapes of plan to try");
    choice("--mapper", &Options::mapper, commands::mapper_names(),
           "How to place operators inside a stage");
    add<int64_t>("--seed", &Options::seed, "Starts the search's random numbers; default 0")
        ->type_name("NUMBER");
    exclusions();
    return time_limit();
  }

  Flags& limits() {
    positive("--min-fps", &Options::min_fps,
             "Keep only plans with this many frames/s, and compare energies at that rate");
    positive("--max-latency", &Options::max_latency_ms, "Keep only plans within this many ms");
    positive("--max-cpu", &Options::max_cpu,
             "Keep only plans within this CPU time a second, in cores");
    add<double>("--headroom", &Options::headroom,
                "For a workload: keep the deadlines with tasks slower by this fraction")
        ->type_name("NUMBER");
    return positive("--max-power", &Options::max_power_w, "Keep only plans within this many W");
  }

 private:
  /// Adds an option whose text is parsed as a `Value` and then passed to `setter`.
  template <typename Value, typename Parameter>
  CLI::Option* add(const char* name, Setter<Parameter> setter, const char* help) {
    const auto set = [&options = parsed_.options, setter](const Value& value) {
      (options.*setter)(value);
    };
    return command_.add_option_function<Value>(name, set, help);
  }

  CLI::App& command_;
  Parsed& parsed_;
};

void add_commands(CLI::App& app, Parsed& parsed) {
  const auto add = [&](const char* name, const char* help, Command command) {
    CLI::App* subcommand = app.add_subcommand(name, help);
    subcommand->callback([&parsed, command] { parsed.command = command; });
    return Flags(*subcommand, parsed).json();
  };

  add("demo", "Tune and run a built-in GoogLeNet, offline",
      [](const Files& /*files*/, const Options& options) { return commands::demo(options); })
      .platform()
      .time_limit()
      .path("-o,--output", &Options::output, "Keep the model, plans and report in this folder")
      .csv()
      .example("-o demo");

  add("devices", "List the processors, and why any is unusable",
      [](const Files& /*files*/, const Options& options) { return commands::devices(options); })
      .platform()
      .power_command()
      .csv()
      .example("--soc rk3588");

  add("inspect", "Summarise a model or a cost table",
      [](const Files& files, const Options& options) {
        return commands::inspect(files.subject, options);
      })
      .required("file", &Files::subject, "An ONNX file or a cost table")
      .on_off("-v,--verbose", &Options::verbose, "List every subgraph and its branches")
      .shapes()
      .ort_library()
      .example("model.onnx");

  add("profile", "Measure a model and write its cost table",
      [](const Files& files, const Options& options) {
        return commands::profile(files.subject, files.output, options);
      })
      .model()
      .required("-o,--output", &Files::output, "The cost table to write")
      .modelled()
      .platform()
      .input()
      .power_command()
      .shapes()
      .precision()
      .exclusions()
      .time_limit()
      .csv()
      .example("model.onnx -o costs.json");

  add("plan", "Search a cost table for the best plans",
      [](const Files& files, const Options& options) {
        return commands::plan(files.subject, files.output, options);
      })
      .required("costs", &Files::subject, "A cost table, or a workload")
      .required("-o,--output", &Files::output, "The folder for the plans and the report")
      .search()
      .limits()
      .csv()
      .example("costs.json -o out --min-fps 30");

  add("compare", "Search in every mode and with every mapper, and give one table",
      [](const Files& files, const Options& options) {
        return commands::compare(files.subject, options);
      })
      .required("file", &Files::subject, "A cost table, or an ONNX file to profile first")
      .search()
      .modelled()
      .platform()
      .input()
      .shapes()
      .csv()
      .example("model.onnx --soc a311d --modelled --csv");

  add("estimate", "Predict one plan",
      [](const Files& files, const Options& options) {
        return commands::estimate(files.subject, files.plan, options);
      })
      .costs()
      .required("plan", &Files::plan, "A plan file")
      .positive("--rate", &Options::rate, "Also give the energy at this many frames a second")
      .example("costs.json out/latency.json");

  add("calibrate", "Fit a cost table to measured runs",
      [](const Files& files, const Options& options) {
        return commands::calibrate(files.subject, files.runs, files.output, options);
      })
      .costs()
      .required("runs", &Files::runs, "A runs file, as bench --record writes")
      .required("-o,--output", &Files::output, "The cost table to write")
      .path("--plot", &Options::plot, "The SVG plot to write; default: beside the table")
      .csv()
      .example("costs.json runs.jsonl -o fitted.json");

  add("tune", "Profile, plan, and measure the finalists",
      [](const Files& files, const Options& options) {
        return commands::tune(files.subject, files.output, options);
      })
      .required("model", &Files::subject, "An ONNX file, or a workload")
      .optional(
          "-o,--output", &Files::output,
          "The folder for the plans and the report; default: the cache, where sessions find them")
      .search()
      .limits()
      .platform()
      .input()
      .power_command()
      .shapes()
      .precision()
      .tolerance()
      .csv()
      .example("model.onnx --input photos --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225");

  add("run", "Stream frames through a plan",
      [](const Files& files, const Options& options) {
        return commands::run(files.subject, files.plan, options);
      })
      .model()
      .plan()
      .platform()
      .cores()
      .input()
      .path("-o,--output", &Options::output,
            "An .npz file for one frame, a folder for many; with --raw, - too")
      .trace()
      .choice("--raw", &Options::raw, {"tensor", "rgb24"},
              "Read raw frames from --input, which may be - or a pipe")
      .drop()
      .set_clocks()
      .example("model.onnx --plan out/latency.json --input frame.npy -o y.npz");

  add("bench", "Measure a plan's latency and frame rate, or a deployment's",
      [](const Files& files, const Options& options) {
        if (files.plan.empty()) return commands::bench_deployment(files.subject, options);
        return commands::bench(files.subject, files.plan, options);
      })
      .required("model", &Files::subject, "An ONNX file, or a deployment")
      .optional("--plan", &Files::plan, "A plan file, for an ONNX file")
      .platform()
      .cores()
      .input()
      .trace()
      .power_command()
      .drop()
      .set_clocks()
      .path("--record", &Options::record, "Append the plan and its figures to this runs file")
      .positive("--rate", &Options::rate,
                "Frames come at this many a second, and latency counts from then")
      .positive("--seconds", &Options::seconds, "How long to measure; default 5")
      .positive("--frames", &Options::frames, "Measure this many frames instead")
      .csv()
      .example("model.onnx --plan out/latency.json --rate 30");

  add("verify", "Compare a plan's outputs with the uncut model's",
      [](const Files& files, const Options& options) {
        return commands::verify(files.subject, files.plan, options);
      })
      .model()
      .plan()
      .platform()
      .cores()
      .input()
      .tolerance()
      .example("model.onnx --plan out/latency.json --input frame.npy");

  add("export", "Write a plan's pieces as portable ONNX files",
      [](const Files& files, const Options& options) {
        return commands::export_pieces(files.subject, files.plan, files.output, options);
      })
      .model()
      .plan()
      .required("-o,--output", &Files::output, "The folder for the pieces")
      .platform()
      .example("model.onnx --plan out/latency.json -o pieces");

  add("bug-report", "Write the devices, costs and plans to one file, without weights",
      [](const Files& files, const Options& options) {
        return commands::bug_report(files.subject, files.output, options);
      })
      .optional("subject", &Files::subject, "A folder from tune or plan, or a model to tune now")
      .required("-o,--output", &Files::output, "The JSON file to write")
      .platform()
      .input()
      .power_command()
      .shapes()
      .precision()
      .tolerance()
      .exclusions()
      .time_limit()
      .example("out -o bug.json");
}

void add_exec(CLI::App& app, Parsed& parsed) {
  CLI::App& exec = *app.add_subcommand(
      "exec", "Run a Python program with parapipe's session in place of ONNX Runtime's");
  exec.add_option("program", parsed.program, "The program and its arguments, after --")->required();
  exec.positionals_at_end();
  CLI::Option* tune = exec.add_flag("--tune", parsed.tunes_after_program,
                                    "Afterwards, tune the models that it ran, on its own frames");
  Flags(exec, parsed)
      .positive("--time-limit", &Options::time_limit_s, "Seconds for each model; default 60")
      .precision()
      .tolerance()
      .exclusions()
      .example("--tune -- python app.py");
  for (const char* flag : {"--time-limit", "--precision", "--tolerance", "--exclude"}) {
    exec.get_option(flag)->needs(tune);
  }
}

bool writes_frames_to_stdout(const CLI::App& app) {
  const CLI::App& run = *app.get_subcommand("run");
  const auto is_dash = [&](const char* name) {
    return run.count(name) > 0 && run.get_option(name)->as<std::string>() == "-";
  };
  const bool is_raw = run.count("--raw") > 0 || is_dash("--input");
  return is_raw && is_dash("--output");
}

}  // namespace

Invocation parse_command_line(int argc, char** argv) {
  CLI::App app("Runs an ONNX model on all of a chip's processors.", "parapipe");
  app.set_version_flag("--version", PARAPIPE_VERSION);
  app.require_subcommand(0, 1);
  Parsed parsed;
  add_commands(app, parsed);
  add_exec(app, parsed);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return {.exit_status = app.exit(request)};
  } catch (const CLI::ParseError& error) {
    throw InputError(std::string(error.what()) + " (see --help)");
  }
  if (!parsed.program.empty()) {
    return {.options = parsed.options,
            .program = parsed.program,
            .tunes_after_program = parsed.tunes_after_program};
  }
  if (parsed.command == nullptr) {
    std::fputs(app.help().c_str(), stderr);
    return {.exit_status = kBadInput};
  }

  const bool writes_frames = writes_frames_to_stdout(app);
  if (writes_frames && parsed.prints_json) {
    throw InputError("--json and --output - would both write to standard output");
  }
  return {.command = std::bind_front(parsed.command, parsed.files),
          .options = parsed.options,
          .prints_json = parsed.prints_json,
          .writes_frames_to_stdout = writes_frames};
}

}  // namespace parapipe::cli
