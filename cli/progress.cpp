#include "progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace parapipe::cli {

void print_message(const std::string& message) {
  std::fprintf(stderr, "parapipe: %s\n", message.c_str());
}

void ProgressDisplay::start_bar(double limit_s) {
  const char* terminal = std::getenv("TERM");
  if (::isatty(STDERR_FILENO) == 0 || (terminal != nullptr && std::string_view(terminal) == "dumb"))
    return;
  drawing_ =
      std::jthread([this, limit_s](const std::stop_token& stop) { keep_drawing(stop, limit_s); });
}

void ProgressDisplay::print_progress(const std::string& line) {
  const std::scoped_lock lock(mutex_);
  erase_bar();
  std::fprintf(stderr, "[%5.1f s] %s\n", elapsed_s(), line.c_str());
}

void ProgressDisplay::print_warning(const std::string& message) {
  const std::scoped_lock lock(mutex_);
  erase_bar();
  print_message(message);
}

double ProgressDisplay::elapsed_s() const {
  return std::chrono::duration<double>(Clock::now() - began_).count();
}

void ProgressDisplay::erase_bar() {
  if (is_bar_shown_) std::fputs("\r\x1B[K", stderr);
  is_bar_shown_ = false;
}

void ProgressDisplay::keep_drawing(const std::stop_token& stop, double limit_s) {
  constexpr int kWidth = 30;
  // Each drawing takes a core from the plan that is being measured, so it is seldom.
  constexpr std::chrono::milliseconds kPeriod{500};

  std::condition_variable_any only_for_stop;
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const double seconds = elapsed_s();
    const std::string done(static_cast<size_t>(kWidth * std::min(1.0, seconds / limit_s)), '#');
    std::fprintf(stderr, "\r[%-*s] %.0f of %g s", kWidth, done.c_str(), seconds, limit_s);
    is_bar_shown_ = true;
    only_for_stop.wait_for(lock, stop, kPeriod, [] { return false; });
  }
  erase_bar();
}

}  // namespace parapipe::cli
