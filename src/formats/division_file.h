// The fields of cost tables and plans that are about splitting.
#pragma once

#include "formats/shared_fields.h"

namespace parapipe {

/// Reads each entry's optional "divides" and "constant". Empty if no entry has either.
std::vector<Divisibility> read_divisibility(const std::vector<JsonValue>& entries,
                                            const NameIndex& operators, const Dag& dag);
void add_divisibility(const PlanScope& scope, int op, Json& entry);

/// Reads a lane's "splits", and adds the names of their parts to `operators`.
std::vector<Split> read_splits(const JsonValue& list, NameIndex& operators);
Json splits_json(const std::vector<Split>& splits, const PlanScope& scope);

}  // namespace parapipe
