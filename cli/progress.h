// What the program says on standard error while a command works.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace parapipe::cli {

/// Prints a message after the program's name.
void print_message(const std::string& message);

/// Prints lines of progress. On a terminal it also keeps a bar below them, which fills as the time
/// limit is used up, and which it removes at the end. Thread safe.
class ProgressDisplay {
 public:
  void start_bar(double limit_s);
  /// Prints the line after the seconds that have passed.
  void print_progress(const std::string& line);
  void print_warning(const std::string& message);

 private:
  using Clock = std::chrono::steady_clock;

  // These are called with the lock held.
  double elapsed_s() const;
  void erase_bar();

  void keep_drawing(const std::stop_token& stop, double limit_s);

  const Clock::time_point began_ = Clock::now();
  std::mutex mutex_;
  bool is_bar_shown_ = false;
  /// It is declared last so that it ends first.
  std::jthread drawing_;
};

}  // namespace parapipe::cli
