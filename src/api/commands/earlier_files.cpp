#include "api/commands/earlier_files.h"

#include "base/text.h"
#include "report/front.h"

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

void warn_of_stale_plans(const TuneResult& result, const Path& folder, const Progress& warn) {
  if (result.front.empty()) {
    if (!exists(folder / "latency.json")) return;
    warn("warning: nothing was written, so the plans in {} are stale", folder.string());
    return;
  }

  EarlierFiles earlier((folder / plan_file_name(0)).parent_path(), ".json");
  for (int i = 0; i < isize(result.front); ++i) earlier.replace(plan_file_name(i));
  earlier.report(warn);
}

}  // namespace parapipe
