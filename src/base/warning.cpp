#include "base/warning.h"

#include <cstdio>
#include <set>

#include "base/fork.h"

namespace parapipe {

void warn_once(const std::string& topic, const std::string& message) {
  static ForkSafeMutex mutex;
  static std::set<std::string> topics;

  const std::scoped_lock lock(mutex);
  if (topics.insert(topic).second) std::fprintf(stderr, "parapipe: warning: %s\n", message.c_str());
}

}  // namespace parapipe
