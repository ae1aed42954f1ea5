#pragma once

#include <string>
#include <vector>

#include "report/findings.h"

namespace parapipe {

/// The first row is the heading.
using Table = std::vector<std::vector<std::string>>;

/// Columns padded to line up; those of numbers to the right.
std::string to_text(const Table& table);

/// A number to about four digits, never with an exponent.
std::string figure(double value);

/// The lines that follow the table: bounds, bottlenecks and notes.
std::vector<std::string> remarks_on(const Findings& findings);

/// A row for each plan of the front, and then for the others.
Table table_of(const Findings& findings);

}  // namespace parapipe
