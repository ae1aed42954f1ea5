// Reads and writes the fields of cost tables and plans that concern splitting. The types are in
// division.h, and docs/formats.md describes the fields.
#pragma once

#include "formats/shared_fields.h"

namespace parapipe {

/// Reads the optional fields "divides" and "constant" from a cost table's operator entries. Returns
/// one element for each operator, or an empty list if no entry has either field.
std::vector<Divisibility> read_divisibility(const std::vector<JsonValue>& entries,
                                            const NameIndex& operators, const Dag& dag);
/// Writes those two fields into the entry of the operator `op`, leaving out default values.
void add_divisibility(const PlanScope& scope, int op, Json& entry);

/// Reads a lane's "splits". The names of the parts are added to `operators`, so that the lane's
/// tasks can refer to them.
std::vector<Split> read_splits(const JsonValue& list, NameIndex& operators);
Json splits_json(const std::vector<Split>& splits, const PlanScope& scope);

}  // namespace parapipe
