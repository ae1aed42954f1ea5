// The `parapipe` program. It parses the flags, handles signals and prints. The commands themselves
// are those of the public API.
#include <parapipe/commands.h>
#include <parapipe/error.h>
#include <parapipe/interrupt.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

#include "command_line.h"
#include "exec.h"
#include "progress.h"

namespace parapipe::cli {
namespace {

/// The first signal asks the work to stop and keep what it has. A second ends the process.
void handle_signals() {
  struct sigaction action{};
  action.sa_handler = [](int) {
    if (interrupt_requested()) ::_exit(kInterrupted);
    request_interrupt();
  };
  ::sigaction(SIGINT, &action, nullptr);
  ::sigaction(SIGTERM, &action, nullptr);

  // An engine's kernel cannot be resumed after this, but the user can be told what happened.
  std::signal(SIGFPE, [](int) {
    constexpr std::string_view kMessage =
        "parapipe: a frame made the model divide an integer by zero, which ends the engine; if the "
        "frames were random, give real ones with --input\n";
    [[maybe_unused]] const auto written = ::write(STDERR_FILENO, kMessage.data(), kMessage.size());
    ::_exit(kFailed);
  });

  // With these ignored, a write to a closed pipe or past a size limit fails, and is reported.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
}

/// Calls a command with its progress on show, and takes that away again.
template <typename Command>
commands::Report with_progress(commands::Options options, const Command& command) {
  ProgressDisplay display;
  options.on_time_limit(std::bind_front(&ProgressDisplay::start_bar, &display))
      .on_progress(std::bind_front(&ProgressDisplay::print_progress, &display))
      .on_warning(std::bind_front(&ProgressDisplay::print_warning, &display));
  return command(options);
}

void print_report(const commands::Report& report, const Invocation& invocation) {
  if (invocation.writes_frames_to_stdout) {
    std::fputs(report.text.c_str(), stderr);
    return;
  }

  const std::string& content = invocation.prints_json ? report.json : report.text;
  const bool is_written = std::fwrite(content.data(), 1, content.size(), stdout) == content.size();
  if (!is_written || std::fflush(stdout) != 0) throw RunError("cannot write to standard output");
}

/// Standard output is the program's, so this reports on standard error. A model that cannot be
/// tuned only stays as it was.
void tune_for_program(const std::string& model, const commands::Options& options) {
  if (interrupt_requested()) return;
  handle_signals();
  try {
    const commands::Report report = with_progress(
        options, [&](const commands::Options& shown) { return commands::tune(model, {}, shown); });
    if (!report.failure.empty()) throw RunError(report.failure);

    const nlohmann::json verdict = nlohmann::json::parse(report.json).at("verdict");
    print_message(verdict.at("text").get<std::string>() +
                  (verdict.at("helps_a_session").get<bool>()
                       ? " The program will use these plans."
                       : " The program will leave this model to ONNX Runtime."));
  } catch (const std::exception& error) {
    print_message(model + " was not tuned: " + error.what());
  }
}

int run_exec(const Invocation& invocation) {
  if (!invocation.tunes_after_program) exec_program(invocation.program);

  const int status = record_and_tune(invocation.program, invocation.options, tune_for_program);
  return interrupt_requested() ? kInterrupted : status;
}

/// Returns the exit status, or throws what went wrong.
int run_command_line(int argc, char** argv) {
  const Invocation invocation = parse_command_line(argc, argv);
  if (invocation.exit_status) return *invocation.exit_status;

  if (!invocation.program.empty()) return run_exec(invocation);

  handle_signals();
  const commands::Report report = with_progress(invocation.options, invocation.command);
  print_report(report, invocation);

  if (!report.failure.empty()) throw RunError(report.failure);
  return interrupt_requested() ? kInterrupted : kDone;
}

/// Prints why the command ended, and returns the exit status for that.
int report_error(const std::exception& error) {
  if (interrupt_requested()) {
    print_message("interrupted");
    return kInterrupted;
  }

  print_message(error.what());
  const bool is_bad_input =
      dynamic_cast<const InputError*>(&error) != nullptr ||
      dynamic_cast<const std::filesystem::filesystem_error*>(&error) != nullptr;
  return is_bad_input ? kBadInput : kFailed;
}

}  // namespace
}  // namespace parapipe::cli

int main(int argc, char** argv) {
  namespace cli = parapipe::cli;
  try {
    return cli::run_command_line(argc, argv);
  } catch (const std::bad_alloc&) {
    cli::print_message("out of memory");
    return cli::kFailed;
  } catch (const std::exception& error) {
    return cli::report_error(error);
  }
}
