// Telling the user of a problem that parapipe can work around, at some cost.
#pragma once

#include <string>

namespace parapipe {

/// Writes the message to standard error, unless this process has warned about the topic before.
void warn_once(const std::string& topic, const std::string& message);

}  // namespace parapipe
