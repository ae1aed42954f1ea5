// Detects a chip that is hot enough to throttle its clock, and waits for it to cool, so that one
// measurement does not slow down the next.
#pragma once

#include <optional>
#include <string>

#include "base/clock.h"
#include "base/files.h"
#include "base/progress.h"

namespace parapipe {

/// One of the kernel's thermal zones, and its present temperature.
struct HotZone {
  std::string name;
  double celsius;
};

/// Returns a thermal zone that is throttling or within a few degrees of it, if there is one. `root`
/// is "/", except in tests.
std::optional<HotZone> find_hot_zone(const Path& root);

/// Waits until no zone is hot, or until the deadline. Returns whether the chip is cool.
bool cool_down(const Deadline& deadline, const Progress& progress, const Path& root = "/");

}  // namespace parapipe
