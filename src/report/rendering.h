#pragma once

#include <string>

#include "base/json_writer.h"
#include "report/table.h"

namespace parapipe {

/// One command's result in each of its forms.
struct Rendering {
  /// What --json prints. A key that has been released keeps its name and meaning for good.
  Json document;
  /// What is printed otherwise.
  std::string text;
  /// What --csv prints. It is empty for a command that has no table.
  Table table;
};

}  // namespace parapipe
