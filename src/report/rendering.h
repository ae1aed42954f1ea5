#pragma once

#include <string>

#include "base/json_writer.h"

namespace parapipe {

/// One command's result in both of its forms.
struct Rendering {
  /// What --json prints. A key that has been released keeps its name and meaning for good.
  Json document;
  /// What is printed otherwise.
  std::string text;
};

}  // namespace parapipe
