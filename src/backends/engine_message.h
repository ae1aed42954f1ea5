// Engines write their errors for their own developers. This makes one fit to show to a user.
#pragma once

#include <string>
#include <string_view>

namespace parapipe {

/// Returns the message as one line of valid UTF-8, without the source files, line numbers and C++
/// signatures that say where the engine's code raised it.
std::string plain_engine_message(std::string_view message);

}  // namespace parapipe
