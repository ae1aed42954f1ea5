#include "api/commands/earlier_files.h"

#include "base/text.h"

namespace parapipe {

EarlierFiles::EarlierFiles(const Path& output, const std::string& extension) : output_(output) {
  std::error_code absent;
  if (std::filesystem::is_regular_file(output, absent)) names_.insert(output.filename());
  for (const Path& file : folders_in(output)) {
    if (file.extension() == extension) names_.insert(file.filename());
  }
}

int EarlierFiles::count() const { return isize(names_); }

std::vector<std::string> EarlierFiles::report(const Progress& warn) const {
  std::vector<std::string> names;
  names.reserve(names_.size());
  for (const std::string& name : names_) names.push_back(valid_utf8(name));

  if (!names.empty()) {
    warn("warning: {} still has {} from before, which this run did not write: {}", output_.string(),
         counted(isize(names), "stale file"), quoted_list(names));
  }
  return names;
}

}  // namespace parapipe
