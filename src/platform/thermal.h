#pragma once

#include <optional>
#include <string>

#include "base/clock.h"
#include "base/files.h"
#include "base/progress.h"

namespace parapipe {

struct HotZone {
  std::string name;
  double celsius;
};

/// A thermal zone that is within a few degrees of throttling, if any. `root` stands for "/".
std::optional<HotZone> find_hot_zone(const Path& root);

/// Waits until no zone is hot, or until the deadline. Returns whether the chip is cool.
bool cool_down(const Deadline& deadline, const Progress& progress, const Path& root = "/");

}  // namespace parapipe
