// The parapipe-costs file format. docs/formats.md describes it.
#pragma once

#include <string>

#include "base/json_reader.h"
#include "formats/cost_table.h"

namespace parapipe {

/// Throws InputError, with the place in the file, unless the table is whole and has no cycle.
CostTable read_cost_table(const JsonValue& document);

std::string cost_table_text(const CostTable& table);
/// The same, with the "note" fields of the file from which the table was first read.
std::string cost_table_text(const CostTable& table, const JsonValue& original);

}  // namespace parapipe
