#include "platform/named_numbers.h"

#include <sstream>

namespace parapipe {

std::optional<double> read_named_number(const Path& file, const std::string& name) {
  std::istringstream lines(read_if_present(file).value_or(""));
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(name)) continue;
    std::istringstream words(line);
    std::string first;
    double number = 0;
    if (words >> first >> number && first == name) return number;
  }
  return std::nullopt;
}

}  // namespace parapipe
