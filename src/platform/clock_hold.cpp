#include "platform/clock_hold.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <optional>

#include "base/warning.h"

namespace parapipe {

struct ClockHold::Undoing {
  /// The two limits of one control. All is text beforehand, since a signal handler cannot allocate.
  struct Limits {
    std::string least_file;
    std::string least;
    std::string most_file;
    std::string most;
  };

  /// A forked child must leave its parent's clocks alone.
  pid_t process = ::getpid();
  std::vector<Limits> limits;
};

namespace {

using ClockLimits = ClockHold::Undoing::Limits;

bool write_setting(const std::string& file, const std::string& text) {
  const int descriptor = ::open(file.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC);
  if (descriptor < 0) return false;
  const bool is_written = ::write(descriptor, text.data(), text.size()) == std::ssize(text);
  ::close(descriptor);
  return is_written;
}

/// An older kernel refuses a lower limit above the upper one, and the reverse. So the lower limit
/// is written both before and after the upper, and only its second try has to succeed.
bool write_limits(const ClockLimits& limits) {
  write_setting(limits.least_file, limits.least);
  return write_setting(limits.most_file, limits.most) &&
         write_setting(limits.least_file, limits.least);
}

/// The signals whose default is to end the process, and that can be caught.
constexpr std::array kEndingSignals = {SIGHUP,  SIGINT,  SIGQUIT, SIGILL,  SIGTRAP, SIGABRT,
                                       SIGBUS,  SIGFPE,  SIGUSR1, SIGSEGV, SIGUSR2, SIGPIPE,
                                       SIGALRM, SIGTERM, SIGXCPU, SIGXFSZ, SIGSYS,  SIGVTALRM,
                                       SIGPROF, SIGIO,   SIGPWR};
/// Of those, the ones for which a program's own handler means that it is about to end.
constexpr std::array kLastSignals = {SIGINT,  SIGTERM, SIGQUIT, SIGILL,
                                     SIGABRT, SIGBUS,  SIGFPE,  SIGSEGV};

std::atomic<const ClockHold::Undoing*> active_hold;
/// By signal number: what the program had, if the hold has taken its place.
std::array<std::optional<struct sigaction>, NSIG> earlier_actions;

void restore_active_hold() {
  const ClockHold::Undoing* hold = active_hold;
  if (hold == nullptr || hold->process != ::getpid()) return;
  for (const ClockLimits& limits : hold->limits) write_limits(limits);
}

/// The signal is raised again, and reaches the program's own action once this returns.
void restore_and_pass_on(int signal) {
  const int earlier_errno = errno;
  restore_active_hold();
  if (const auto& earlier = earlier_actions[signal]) ::sigaction(signal, &*earlier, nullptr);
  std::raise(signal);
  errno = earlier_errno;
}

void catch_endings() {
  static std::once_flag once;
  std::call_once(once, [] { std::atexit(restore_active_hold); });

  struct sigaction action{};
  action.sa_handler = restore_and_pass_on;
  for (const int signal : kEndingSignals) {
    struct sigaction earlier{};
    ::sigaction(signal, nullptr, &earlier);
    const bool ends = earlier.sa_handler == SIG_DFL ||
                      (earlier.sa_handler != SIG_IGN && contains(kLastSignals, signal));
    earlier_actions[signal] = ends ? std::optional(earlier) : std::nullopt;
    if (ends) ::sigaction(signal, &action, nullptr);
  }
}

}  // namespace

ClockHold::ClockHold(const std::vector<Setting>& settings) : undoing_(std::make_unique<Undoing>()) {
  for (const auto& [control, mhz] : settings) {
    for (const Path& file : {control.least_file, control.most_file}) {
      if (::access(file.c_str(), W_OK) == 0) continue;
      fail("cannot set the clocks: {}: {}; that usually needs root", file.string(),
           std::strerror(errno));
    }
    undoing_->limits.push_back({control.least_file, read_line(control.least_file) + "\n",
                                control.most_file, read_line(control.most_file) + "\n"});
  }

  const Undoing* none = nullptr;
  if (!active_hold.compare_exchange_strong(none, undoing_.get())) {
    fail("cannot set the clocks, because another command in this process holds them");
  }
  catch_endings();

  for (const auto& [control, mhz] : settings) {
    const std::string text = control.text_for(mhz) + "\n";
    if (write_limits({control.least_file, text, control.most_file, text})) continue;
    const std::string cause = std::strerror(errno);
    release();
    fail("cannot set the clock in {} to {:g} MHz: {}", control.most_file.parent_path().string(),
         mhz, cause);
  }
}

ClockHold::~ClockHold() { release(); }

void ClockHold::release() {
  for (const ClockLimits& limits : undoing_->limits) {
    if (write_limits(limits)) continue;
    warn_once(limits.most_file, "the clock could not be restored in " + limits.most_file);
  }
  for (const int signal : kEndingSignals) {
    if (const auto& earlier = earlier_actions[signal]) ::sigaction(signal, &*earlier, nullptr);
  }
  active_hold = nullptr;
}

}  // namespace parapipe
