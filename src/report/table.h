// Laying out numbers and tables as plain text and as CSV.
#pragma once

#include <string>
#include <vector>

namespace parapipe {

/// Rows of cells, all of one length. The first row is the heading.
using Table = std::vector<std::vector<std::string>>;

/// Pads the columns so that they line up. Columns of numbers are aligned to the right.
std::string to_text(const Table& table);

/// As RFC 4180 describes. A missing figure is an empty field, and a column of percentages has its
/// sign in the heading. Text that a spreadsheet would take for a formula starts with an apostrophe.
std::string to_csv(const Table& table);

/// A number to about four digits, never with an exponent.
std::string figure(double value);

/// A fraction as a percentage with one decimal, such as "12.5%".
std::string percentage(double fraction);

}  // namespace parapipe
