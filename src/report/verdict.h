// The sentences with which `tune` and `demo` end: whether tuning has helped.
#pragma once

#include <optional>
#include <string>

#include "base/json_writer.h"
#include "tuner/gain.h"

namespace parapipe {

/// The sentences are its "text".
Json verdict_json(const std::optional<Gain>& gain);

}  // namespace parapipe
