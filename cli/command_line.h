// Turns the command line into one call of <parapipe/commands.h>.
#pragma once

#include <parapipe/commands.h>

#include <functional>
#include <optional>

namespace parapipe::cli {

inline constexpr int kDone = 0;
inline constexpr int kFailed = 1;
inline constexpr int kBadInput = 2;
inline constexpr int kInterrupted = 130;

/// What the user asked for.
struct Invocation {
  /// Set if there is no command to run, because the help or the version has been printed.
  std::optional<int> exit_status;

  /// Calls the chosen command with its files.
  std::function<commands::Report(const commands::Options&)> command;
  commands::Options options;
  bool prints_json = false;
  /// Whether the command writes raw frames to standard output, which leaves no room for a report.
  bool writes_frames_to_stdout = false;

  /// For `exec`, in place of `command`: the program with its arguments, and whether to tune.
  std::vector<std::string> program;
  bool tunes_after_program = false;
};

/// Throws InputError for a bad command line.
Invocation parse_command_line(int argc, char** argv);

}  // namespace parapipe::cli
