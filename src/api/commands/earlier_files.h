// Keeps what an earlier run left in an output folder from passing for this run's work.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/progress.h"
#include "tuner/result.h"

namespace parapipe {

/// The files that look like a command's results, and were there before it ran. They may be the
/// user's own, or results that the user is collecting, so they are named but never removed.
class EarlierFiles {
 public:
  /// Finds the files with this extension in the folder `output`. If `output` is a file, it is the
  /// only one. An empty path has none.
  EarlierFiles(const Path& output, const std::string& extension);

  int count() const;

  /// Says that this run has written the file.
  void replace(const Path& file) { names_.erase(file.filename()); }

  /// Warns of the files that were not replaced, and returns their names.
  std::vector<std::string> report(const Progress& warn) const;

 private:
  Path output_;
  std::set<std::string> names_;
};

/// Names the plans in the folder of a search that are not that search's own.
void warn_of_stale_plans(const TuneResult& result, const Path& folder, const Progress& warn);

}  // namespace parapipe
