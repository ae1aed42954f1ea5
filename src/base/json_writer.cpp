#include "base/json_writer.h"

#include <algorithm>

namespace parapipe {
namespace {

bool holds_list_of_objects(const Json& value) {
  if (!value.is_structured()) return false;
  return std::ranges::any_of(value, [&](const Json& child) {
    return (value.is_array() && child.is_object()) || holds_list_of_objects(child);
  });
}

std::string scalar_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Most of a large file is names that need no escapes, and those skip the library's slow writer.
void append_quoted(const std::string& name, std::string& text) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(name, is_plain)) {
    text.append(1, '"').append(name).append(1, '"');
  } else {
    text += scalar_text(name);
  }
}

void append_json(const Json& value, size_t depth, std::string& text) {
  if (value.is_string()) {
    append_quoted(value.get_ref<const std::string&>(), text);
    return;
  }
  if (!value.is_structured() || value.empty()) {
    text += scalar_text(value);
    return;
  }
  const bool one_line = depth > 0 && !holds_list_of_objects(value);
  const std::string line_start = one_line ? "" : "\n" + std::string(2 * (depth + 1), ' ');
  text += value.is_array() ? '[' : '{';
  for (auto child = value.begin(); child != value.end(); ++child) {
    if (child != value.begin()) text += one_line ? ", " : ",";
    text += line_start;
    if (value.is_object()) {
      append_quoted(child.key(), text);
      text += ": ";
    }
    append_json(*child, depth + 1, text);
  }
  if (!one_line) text += "\n" + std::string(2 * depth, ' ');
  text += value.is_array() ? ']' : '}';
}

}  // namespace

std::string to_text(const Json& document) {
  std::string text;
  append_json(document, 0, text);
  text += '\n';
  return text;
}

}  // namespace parapipe
