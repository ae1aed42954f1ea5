#include <unistd.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <csignal>
#include <cstdio>

#include "commands.h"

namespace parapipe::cli {
namespace {

/// Parses NAME=1x3x224x224. A name may itself hold '='.
void add_shape(const std::string& text, InputShapes& shapes) {
  const size_t equals = text.rfind('=');
  const char* const end = text.data() + text.size();
  Shape shape;
  for (const char* at = equals == std::string::npos ? end : text.data() + equals; at != end;) {
    const auto [after, error] = std::from_chars(at + 1, end, shape.emplace_back());
    if (error != std::errc() || shape.back() < 0 ||
        (after != end && !contains(std::string_view("xX,"), *after))) {
      shape.clear();
      break;
    }
    at = after;
  }
  if (shape.empty())
    refuse("--shape {}: expected an input's name and sizes, like x=1x3x224x224", text);
  if (!shapes.emplace(text.substr(0, equals), shape).second) {
    refuse("--shape gives input '{}' twice", text.substr(0, equals));
  }
}

const CLI::Validator& positive() {
  static const CLI::Validator validator(
      [](const std::string& text) {
        double value = 0;
        const bool fits = CLI::detail::lexical_cast(text, value) && value > 0 && value < kInfinity;
        return fits ? "" : "expected a number above 0, found " + text;
      },
      "");
  return validator;
}

/// Adds flags to one command.
class Flags {
 public:
  Flags(CLI::App* command, Arguments& arguments) : command_(*command), to_(arguments) {
    command_.add_flag("--json", to_.json, "Print one JSON document");
  }

  template <typename Value>
  Flags& required(const char* name, Value& value, const char* help) {
    command_.add_option(name, value, help)->required();
    return *this;
  }

  Flags& path(const char* name, std::string& value, const char* help) {
    command_.add_option(name, value, help)->type_name("PATH");
    return *this;
  }

  template <typename Value>
  Flags& number(const char* name, Value& value, const char* help) {
    command_.add_option(name, value, help)->check(positive())->type_name("NUMBER");
    return *this;
  }

  Flags& flag(const char* name, bool& value, const char* help) {
    command_.add_flag(name, value, help);
    return *this;
  }

  Flags& model() { return required("model", to_.subject, "An ONNX file"); }

  Flags& library() {
    return path("--ort-library", to_.platform.ort_library, "ONNX Runtime's shared library");
  }

  Flags& platform() {
    return path("--soc", to_.platform.soc,
                "A SoC file, or a311d, a1000 or rk3588; default: discover the processors")
        .library();
  }

  Flags& execution() {
    return platform().path("--input", to_.input,
                           "An .npz, .npy or .pb frame, or a folder of them; default: random");
  }

  Flags& planned() { return model().required("--plan", to_.plan, "A plan file").execution(); }

  Flags& trace() { return path("--trace", to_.trace, "Write a Chrome trace of every task"); }

  Flags& power() {
    command_
        .add_option("--power-command", to_.platform.power_command, "A command that prints watts")
        ->type_name("COMMAND");
    return *this;
  }

  Flags& live() {
    return flag("--drop", to_.drop, "When frames come too fast, drop the oldest waiting one");
  }

  Flags& raw() {
    command_.add_option("--raw", to_.raw, "Read raw frames from --input, which may be - or a pipe")
        ->check(CLI::IsMember({"tensor", "rgb24"}));
    for (const auto& [name, values, help] :
         {std::tuple("--mean", &to_.mean, "For rgb24: taken from each colour, scaled to 0..1"),
          {"--std", &to_.deviation, "For rgb24: each colour is then divided by this"}}) {
      command_.add_option(name, *values, help)
          ->delimiter(',')
          ->allow_extra_args(false)
          ->type_name("R,G,B");
    }
    return live();
  }

  Flags& tolerance() {
    return number("--tolerance", to_.tolerance,
                  "The error allowed, as a fraction of the largest output");
  }

  Flags& time_limit() {
    return number("--time-limit", to_.time_limit_s, "Seconds for the whole command");
  }

  Flags& shapes() {
    const auto add = [&shapes = to_.shapes](const std::vector<std::string>& texts) {
      for (const std::string& text : texts) add_shape(text, shapes);
    };
    command_.add_option_function<std::vector<std::string>>("--shape", add, "Fix an input's size")
        ->type_name("NAME=1x3x224x224")
        ->allow_extra_args(false);
    return *this;
  }

  Flags& search() {
    choice("--mode", kModeNames, to_.mode, "Which shapes of plan to try");
    choice("--mapper", kMapperNames, to_.mapper, "How to place operators inside a stage");
    return required("-o,--output", to_.output, "The folder for the plans and the report")
        .time_limit()
        .number("--min-fps", to_.limits.min_fps, "Keep only plans with this many frames/s")
        .number("--max-latency", to_.limits.max_latency_ms, "Keep only plans within this many ms")
        .number("--max-power", to_.limits.max_power_w, "Keep only plans within this many W");
  }

 private:
  template <typename Names, typename Enum>
  void choice(const char* name, const Names& names, Enum& value, const char* help) {
    const auto set = [&](const std::string& text) {
      value = static_cast<Enum>(index_of(names, text));
    };
    command_.add_option_function<std::string>(name, set, help)
        ->check(CLI::IsMember(std::vector<std::string>(names.begin(), names.end())));
  }

  CLI::App& command_;
  Arguments& to_;
};

/// The first signal asks the work to stop and keep what it has; a second ends the process.
void handle_signals() {
  struct sigaction action{};
  action.sa_handler = [](int) {
    if (interrupt_requested()) ::_exit(kInterrupted);
    request_interrupt();
  };
  ::sigaction(SIGINT, &action, nullptr);
  ::sigaction(SIGTERM, &action, nullptr);
  // The write then fails, and is reported.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
}

int dispatch(int argc, char** argv) {
  CLI::App app("Runs an ONNX model on all of a chip's processors.", "parapipe");
  app.set_version_flag("--version", PARAPIPE_VERSION);
  app.require_subcommand(0, 1);
  Arguments args;
  int (*chosen)(const Arguments&) = nullptr;
  const auto command = [&](const char* name, int (*function)(const Arguments&), const char* help) {
    return Flags(
        app.add_subcommand(name, help)->callback([&chosen, function] { chosen = function; }), args);
  };
  command("demo", demo_command, "Tune and run a built-in GoogLeNet, offline")
      .platform()
      .time_limit()
      .path("-o,--output", args.output, "Keep the model, plans and report in this folder");
  command("devices", devices_command, "List the processors, and why any is unusable")
      .platform()
      .power();
  command("inspect", inspect_command, "Show operators, subgraphs and branches")
      .required("file", args.subject, "An ONNX file or a cost table")
      .shapes()
      .library();
  command("profile", profile_command, "Measure a model and write its cost table")
      .model()
      .required("-o,--output", args.output, "The cost table to write")
      .flag("--modelled", args.modelled, "Estimate the costs for the SoC instead of measuring")
      .execution()
      .power()
      .shapes()
      .time_limit();
  command("plan", plan_command, "Search a cost table for the best plans")
      .required("costs", args.subject, "A cost table")
      .search();
  command("estimate", estimate_command, "Predict one plan")
      .required("costs", args.subject, "A cost table")
      .required("plan", args.plan, "A plan file");
  command("tune", tune_command, "Profile, plan, and measure the finalists")
      .model()
      .search()
      .execution()
      .power()
      .shapes()
      .tolerance();
  command("run", run_command, "Stream frames through a plan")
      .planned()
      .trace()
      .raw()
      .path("-o,--output", args.output,
            "An .npz file for one frame, a folder for many; with --raw, - too");
  command("bench", bench_command, "Measure a plan's latency and frame rate")
      .planned()
      .trace()
      .power()
      .live()
      .number("--rate", args.rate,
              "Frames come at this many a second, and latency counts from then")
      .number("--seconds", args.seconds, "How long to measure; default 5")
      .number("--frames", args.frames, "Measure this many frames instead");
  command("verify", verify_command, "Compare a plan's outputs with the uncut model's")
      .planned()
      .tolerance();
  command("export", export_command, "Write a plan's pieces as portable ONNX files")
      .model()
      .required("--plan", args.plan, "A plan file")
      .required("-o,--output", args.output, "The folder for the pieces")
      .platform();
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    refuse("{} (see --help)", error.what());
  }
  if (chosen == nullptr) {
    std::fputs(app.help().c_str(), stderr);
    return kBadInput;
  }
  handle_signals();
  const int status = chosen(args);
  return interrupt_requested() ? kInterrupted : status;
}

}  // namespace

void print_result(const Arguments& arguments, const Json& document, const std::string& text) {
  const std::string content = arguments.json ? to_text(document) : text;
  if (std::fwrite(content.data(), 1, content.size(), stdout) != content.size() ||
      std::fflush(stdout) != 0) {
    fail("cannot write to standard output");
  }
}

void print_message(const std::string& message) { std::fputs((message + '\n').c_str(), stderr); }

}  // namespace parapipe::cli

int main(int argc, char** argv) {
  using namespace parapipe;
  const auto report = [](const std::string& message, int status) {
    cli::print_message("parapipe: " + message);
    return status;
  };
  try {
    return cli::dispatch(argc, argv);
  } catch (const std::bad_alloc&) {
    return report("out of memory", cli::kFailed);
  } catch (const std::exception& error) {
    if (interrupt_requested()) return report("interrupted", cli::kInterrupted);
    const bool is_users = dynamic_cast<const InputError*>(&error) != nullptr ||
                          dynamic_cast<const std::filesystem::filesystem_error*>(&error) != nullptr;
    return report(error.what(), is_users ? cli::kBadInput : cli::kFailed);
  }
}
