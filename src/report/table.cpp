#include "report/table.h"

#include <fmt/ranges.h>

#include "base/text.h"

namespace parapipe {
namespace {

/// The number of characters in UTF-8 text, which is the number of bytes that start one.
size_t width_of(const std::string& text) {
  const auto starts_a_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  return std::ranges::count_if(text, starts_a_character);
}

/// A number, which may have a sign before it and a percent sign after it, or "-" for none.
bool is_figure(std::string_view cell) {
  if (cell.starts_with('+') || cell.starts_with('-')) cell.remove_prefix(1);
  if (cell.ends_with('%')) cell.remove_suffix(1);
  return cell.find_first_not_of("0123456789.") == std::string::npos;
}

std::string csv_number(std::string_view cell) {
  if (cell.starts_with('+') || cell == "-") cell.remove_prefix(1);
  if (cell.ends_with('%')) cell.remove_suffix(1);
  return std::string(cell);
}

std::string csv_text(const std::string& cell) {
  if (cell == "-") return "";
  std::string field = cell.find_first_of("=+-@\t\r") == 0 ? "'" : "";
  for (const char c : valid_utf8(cell)) field.append(c == '"' ? 2 : 1, c);
  return field.find_first_of(",\"\r\n") == std::string::npos ? field : '"' + field + '"';
}

struct Column {
  size_t width = 0;
  bool is_numeric = true;
  bool has_percentages = false;
};

std::vector<Column> columns_of(const Table& table) {
  std::vector<Column> columns(table.front().size());
  for (int row = 0; row < isize(table); ++row) {
    const bool is_heading = row == 0;
    for (int i = 0; i < isize(columns); ++i) {
      const std::string& cell = table[row][i];
      columns[i].width = std::max(columns[i].width, width_of(cell));
      if (is_heading) continue;
      columns[i].is_numeric &= is_figure(cell);
      columns[i].has_percentages |= cell.ends_with('%');
    }
  }
  return columns;
}

int decimals_for(double value) {
  if (value >= 1000) return 0;
  if (value >= 100) return 1;
  if (value >= 1) return 2;
  if (value >= 0.1) return 3;
  return 4;
}

}  // namespace

std::string to_text(const Table& table) {
  const std::vector<Column> columns = columns_of(table);

  std::string text;
  for (const std::vector<std::string>& row : table) {
    for (int i = 0; i < isize(columns); ++i) {
      const std::string padding(columns[i].width - width_of(row[i]), ' ');
      text += columns[i].is_numeric ? padding + row[i] : row[i] + padding;
      text += "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string to_csv(const Table& table) {
  const std::vector<Column> columns = columns_of(table);

  std::string text;
  for (int row = 0; row < isize(table); ++row) {
    std::vector<std::string> fields;
    for (int i = 0; i < isize(columns); ++i) {
      const std::string& cell = table[row][i];
      if (!columns[i].is_numeric) {
        fields.push_back(csv_text(cell));
      } else if (row == 0) {
        fields.push_back(csv_text(columns[i].has_percentages ? cell + " %" : cell));
      } else {
        fields.push_back(csv_number(cell));
      }
    }
    text += fmt::format("{}\r\n", fmt::join(fields, ","));
  }
  return text;
}

std::string figure(double value) { return fmt::format("{:.{}f}", value, decimals_for(value)); }

std::string percentage(double fraction) { return fmt::format("{:.1f}%", 100 * fraction); }

}  // namespace parapipe
