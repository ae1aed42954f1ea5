#include "report/table.h"

#include "base/base.h"

namespace parapipe {
namespace {

/// The number of characters in UTF-8 text, which is the number of bytes that start one.
size_t width_of(const std::string& text) {
  const auto starts_a_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  return std::ranges::count_if(text, starts_a_character);
}

struct Column {
  size_t width = 0;
  bool is_numeric = true;
};

std::vector<Column> columns_of(const Table& table) {
  std::vector<Column> columns(table.front().size());
  for (int row = 0; row < isize(table); ++row) {
    const bool is_heading = row == 0;
    for (int i = 0; i < isize(columns); ++i) {
      const std::string& cell = table[row][i];
      const bool has_words = cell.find_first_not_of("0123456789.+-%") != std::string::npos;
      columns[i].width = std::max(columns[i].width, width_of(cell));
      if (has_words && !is_heading) columns[i].is_numeric = false;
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

std::string figure(double value) { return fmt::format("{:.{}f}", value, decimals_for(value)); }

std::string percentage(double fraction) { return fmt::format("{:.1f}%", 100 * fraction); }

}  // namespace parapipe
