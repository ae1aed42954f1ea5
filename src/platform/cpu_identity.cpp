#include "platform/cpu_identity.h"

#include <fmt/ranges.h>
#include <sys/auxv.h>

#include <array>
#include <fstream>
#include <set>

namespace parapipe {

std::string cpu_identity(const Path& root) {
  // The first two are x86's and the others Arm's. Lines such as the clock change all the time.
  constexpr std::array kLastingFields = {"model name", "flags", "CPU implementer", "CPU part",
                                         "Features"};
  std::set<std::string> lines;
  std::ifstream description(root / "proc/cpuinfo");
  for (std::string line; std::getline(description, line);) {
    for (const char* field : kLastingFields) {
      if (line.starts_with(field)) lines.insert(line);
    }
  }

  // An emulator may show the host's file, but it reports the features that it emulates.
  return fmt::format("{} {:x} {:x}", fmt::join(lines, "\n"), ::getauxval(AT_HWCAP),
                     ::getauxval(AT_HWCAP2));
}

}  // namespace parapipe
