// Implements command_sensor() from power.h.
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <memory>
#include <utility>

#include "base/clock.h"
#include "platform/power.h"

namespace parapipe {
namespace {

/// Runs the user's shell command in a child process, and collects the numbers that it prints. If
/// the command has exited, the next reading starts it again.
class PowerCommand {
 public:
  explicit PowerCommand(std::string text) : text_(std::move(text)) {}
  PowerCommand(const PowerCommand&) = delete;
  PowerCommand& operator=(const PowerCommand&) = delete;
  ~PowerCommand() { stop(); }

  /// Returns the last number that the command has printed. Only the first reading waits for output.
  /// Later ones return the previous value if there is no new one, so a slow command cannot hold up
  /// the meter.
  double watts() {
    constexpr double kFirstWaitMs = 10'000;
    const Deadline deadline = Deadline::in_ms(kFirstWaitMs);
    if (child_ == 0) start();
    while (child_ != 0 && is_readable(watts_ ? 0 : deadline.remaining_ms())) take_output();
    if (!watts_) fail("the power command `{}` printed no number of watts", text_);
    return *watts_;
  }

 private:
  void start() {
    std::array<int, 2> pipe_ends{};
    if (::pipe2(pipe_ends.data(), O_CLOEXEC) != 0) fail("cannot start the power command");

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    ::posix_spawn_file_actions_adddup2(&actions, pipe_ends[1], STDOUT_FILENO);
    ::posix_spawnattr_init(&attributes);
    // In a process group of its own, the command can be ended together with its children.
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

    std::string shell = "sh";
    std::string flag = "-c";
    const std::array<char*, 4> words = {shell.data(), flag.data(), text_.data(), nullptr};
    const int error =
        ::posix_spawn(&child_, "/bin/sh", &actions, &attributes, words.data(), environ);
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&actions);

    ::close(pipe_ends[1]);
    output_ = pipe_ends[0];
    has_printed_ = false;
    if (error != 0) fail("cannot start the power command");
  }

  void stop() {
    if (output_ >= 0) ::close(std::exchange(output_, -1));
    if (child_ <= 0) return;
    ::kill(-child_, SIGKILL);
    ::waitpid(std::exchange(child_, 0), nullptr, 0);
  }

  bool is_readable(double within_ms) const {
    pollfd asked{output_, POLLIN, 0};
    return ::poll(&asked, 1, static_cast<int>(std::max(within_ms, 0.0))) > 0;
  }

  /// Reads the output that is ready. At the end of the output, the command has finished. If this
  /// run of it printed no number, the old value is forgotten, so that watts() reports the failure.
  void take_output() {
    constexpr size_t kLongestLine = 4096;
    std::array<char, kLongestLine> bytes{};
    const ssize_t count = ::read(output_, bytes.data(), bytes.size());
    if (count <= 0) {
      finish_line();
      stop();
      if (!has_printed_) watts_.reset();
      return;
    }

    for (const char c : std::string_view(bytes.data(), count)) {
      if (c == '\n') {
        finish_line();
      } else if (line_.size() < kLongestLine) {
        line_ += c;
      }
    }
  }

  /// Takes the number at the start of the line as the new reading. Any other line is ignored.
  void finish_line() {
    char* end = nullptr;
    const double value = std::strtod(line_.c_str(), &end);
    if (end != line_.c_str() && std::isfinite(value) && value >= 0) {
      watts_ = value;
      has_printed_ = true;
    }
    line_.clear();
  }

  std::string text_;
  pid_t child_ = 0;
  int output_ = -1;
  std::string line_;
  bool has_printed_ = false;
  std::optional<double> watts_;
};

}  // namespace

PowerSensor command_sensor(const std::string& command) {
  const auto running = std::make_shared<PowerCommand>(command);
  try {
    running->watts();
  } catch (const RunError& error) {
    refuse("{}", error.what());
  }
  return {"the power command", [running](double seconds) { return running->watts() * seconds; }};
}

}  // namespace parapipe
