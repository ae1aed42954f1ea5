// Lets long work report what it is doing without knowing where the text goes.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <string>
#include <utility>

namespace parapipe {

/// Formats one line of progress and passes it to a sink. A default-constructed Progress is silent.
class Progress {
 public:
  Progress() = default;
  explicit Progress(std::function<void(const std::string&)> sink) : sink_(std::move(sink)) {}

  template <typename... Args>
  void operator()(fmt::format_string<Args...> format, Args&&... args) const {
    if (sink_) sink_(fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  std::function<void(const std::string&)> sink_;
};

}  // namespace parapipe
