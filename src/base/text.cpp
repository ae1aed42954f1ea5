#include "base/text.h"

#include <cctype>

#include "base/base.h"

namespace parapipe {
namespace {

constexpr int kMostListed = 8;
constexpr int kLongestSuggested = 200;

/// Returns the Levenshtein distance, ignoring case. Only one row of the usual table is kept.
int edit_distance(std::string_view a, std::string_view b) {
  const auto folded = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  std::vector<int> row = indices(isize(b) + 1);
  for (const char letter : a) {
    int diagonal = row[0]++;
    for (int j = 1; j <= isize(b); ++j) {
      const int replaced = diagonal + (folded(letter) == folded(b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

/// The length of the UTF-8 character that `text` starts with, or 0 if it is malformed.
int utf8_character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const int length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || isize(text) < length) return 0;
  unsigned code = lead & (0x7FU >> length);
  for (int i = 1; i < length; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    code = (code << 6) | (text[i] & 0x3FU);
  }

  // Overlong encodings, UTF-16 surrogates and codes beyond Unicode are all malformed.
  const unsigned least = length == 4 ? 0x10000 : length == 3 ? 0x800 : 0x80;
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= least && code <= 0x10FFFF && !surrogate ? length : 0;
}

}  // namespace

std::string quoted_list(const std::vector<std::string>& names) {
  if (names.empty()) return "none";
  std::string list;
  for (int i = 0; i < std::min(isize(names), kMostListed); ++i) {
    list += fmt::format("{}'{}'", i == 0 ? "" : ", ", names[i]);
  }
  if (isize(names) > kMostListed) list += fmt::format(" and {} more", isize(names) - kMostListed);
  return list;
}

std::string suggestion(std::string_view name, const std::vector<std::string>& known) {
  const std::string* closest = nullptr;
  // A candidate must be nearer than this: about one mistake in three letters, and three at most.
  int least = std::min(4, 1 + (isize(name) + 2) / 3);
  for (const std::string& candidate : known) {
    if (isize(name) > kLongestSuggested || std::abs(isize(candidate) - isize(name)) >= least) {
      continue;
    }
    if (const int distance = edit_distance(name, candidate); distance < least) {
      least = distance;
      closest = &candidate;
    }
  }
  if (closest != nullptr) return fmt::format("; did you mean '{}'?", *closest);
  return "; the choices are " + quoted_list(known);
}

std::string counted(long long count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : noun.ends_with("ch") ? "es" : "s");
}

std::string valid_utf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const int length = utf8_character_length(text);
    if (length == 0) valid += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    valid += text.substr(0, length);
    text.remove_prefix(std::max(1, length));
  }
  return valid;
}

std::string shell_word(const std::string& word) {
  const auto needs_no_quoting = [](unsigned char c) {
    return std::isalnum(c) != 0 || contains(std::string_view("_-./+:"), c);
  };
  if (std::ranges::all_of(word, needs_no_quoting)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

bool natural_less(std::string_view a, std::string_view b) {
  // Padding every run of digits with zeros makes text order agree with numeric order.
  const auto padded = [](std::string_view name) {
    std::string key;
    while (!name.empty()) {
      const size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
      const size_t length = std::max<size_t>(digits, 1);
      key += fmt::format("{:0>{}}", name.substr(0, length), digits > 0 ? 20 : 1);
      name.remove_prefix(length);
    }
    return key;
  };
  return std::pair(padded(a), a) < std::pair(padded(b), b);
}

}  // namespace parapipe
