#include "backends/engine_message.h"

#include <regex>

#include "base/text.h"

namespace parapipe {
namespace {

/// A longer message has a whole graph in it. It is cut short, which also bounds the depth to which
/// the search for a pattern recurses.
constexpr size_t kLongestMessage = 3000;

/// Returns the text after the first word that is outside all brackets.
std::string_view after_word(std::string_view text) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == ' ' && depth == 0) return text.substr(at + 1);
    if (text[at] == '(' || text[at] == '[') ++depth;
    if (text[at] == ')' || text[at] == ']') --depth;
  }
  return {};
}

/// Returns the text after the function's signature with which it starts, as a compiler spells one:
/// "int space::name(int, bool) const [with T = float] ".
std::string_view after_signature(std::string_view text) {
  const size_t parameters = text.find('(');
  if (parameters == std::string_view::npos) return after_word(text);

  text = after_word(text.substr(parameters));
  while (text.starts_with("const") || text.starts_with("noexcept") || text.starts_with("[")) {
    text = after_word(text);
  }
  return text;
}

}  // namespace

// A place in the source is followed by one of three things: a colon, a function's signature if the
// file has a whole path, or else a function's bare name.
std::string plain_engine_message(std::string_view message) {
  static const std::regex place(
      R"((Exception from |at |in \w+ )?([\w./+-]+)\.(cc|cpp|cu|h|hpp|inl):\d+(:?) *)");

  std::string line = valid_utf8(message.substr(0, kLongestMessage));
  std::ranges::replace(line, '\n', ' ');

  std::string plain;
  std::string_view rest = line;
  for (std::cmatch found; std::regex_search(rest.begin(), rest.end(), found, place);) {
    plain += rest.substr(0, found.position());
    rest.remove_prefix(found.position() + found.length());
    if (found[4] == ":") continue;
    rest = contains(found.str(2), '/') ? after_signature(rest) : after_word(rest);
  }
  plain += rest;
  plain.erase(plain.find_last_not_of(' ') + 1);
  return plain;
}

}  // namespace parapipe
