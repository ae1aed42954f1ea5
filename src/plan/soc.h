// The parapipe-soc file format: a description of a chip's processors. docs/formats.md describes it.
#pragma once

#include <string>
#include <vector>

#include "plan/cost_table.h"
#include "support/json_reader.h"

namespace parapipe {

struct Soc {
  std::string name;
  std::vector<Processor> processors;
  /// Each processor's place in the file, for messages.
  std::vector<JsonValue> entries;
};

/// Throws InputError with the place in the file.
Soc read_soc(const JsonValue& document);

}  // namespace parapipe
