#include "settings.h"

#include <glib.h>
#include <parapipe/error.h>

namespace parapipe::gstreamer {

std::vector<std::string> entries_of(const std::string& list) {
  gchar** parts = g_strsplit(list.c_str(), ",", -1);
  std::vector<std::string> entries;
  for (gchar** part = parts; *part != nullptr; ++part) entries.emplace_back(g_strstrip(*part));
  g_strfreev(parts);
  return entries;
}

std::vector<float> numbers_in(const std::string& list, const std::string& property) {
  std::vector<float> numbers;
  bool are_numbers = true;
  for (const std::string& entry : entries_of(list)) {
    char* end = nullptr;
    numbers.push_back(static_cast<float>(g_ascii_strtod(entry.c_str(), &end)));
    are_numbers &= !entry.empty() && *end == '\0';
  }
  if (are_numbers) return numbers;
  throw InputError(property + " takes numbers such as 0.485,0.456,0.406, not '" + list + "'");
}

}  // namespace parapipe::gstreamer
