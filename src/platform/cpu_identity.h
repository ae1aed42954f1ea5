#pragma once

#include <string>

#include "base/files.h"

namespace parapipe {

/// The models and instruction sets of this machine's cores, as text. Code that an engine compiled
/// fits every machine that gives the same text. `root` stands for "/".
std::string cpu_identity(const Path& root = "/");

}  // namespace parapipe
