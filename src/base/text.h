// Helpers for the wording of messages, so that lists, counts and suggestions look the same
// everywhere.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/base.h"

namespace parapipe {

/// Formats names as "'a', 'b', 'c'". A long list is cut short, with a count of the rest.
std::string quoted_list(const std::vector<std::string>& names);

/// Returns the end of a message about an unknown `name`: "; did you mean 'x'?" if one of `known` is
/// close to it, and otherwise a list of the known names.
std::string suggestion(std::string_view name, const std::vector<std::string>& known);

/// Formats a count with its noun, as in "1 task" or "2 tasks".
std::string counted(long long count, std::string_view noun);

/// Returns `text` with every byte that is not part of valid UTF-8 written as \xNN.
std::string valid_utf8(std::string_view text);

/// Returns `word` in a form that can be pasted into a shell, adding quotes only if they are needed.
std::string shell_word(const std::string& word);

/// Compares names with runs of digits ordered by their value, so that frame2 comes before frame10.
bool natural_less(std::string_view a, std::string_view b);

/// Runs `work` and returns its result. If it throws an InputError whose message does not start with
/// `file`, the error is thrown again with the file's name in front.
template <typename Work>
auto naming_errors(const std::string& file, Work work) {
  try {
    return work();
  } catch (const InputError& error) {
    if (std::string_view(error.what()).starts_with(file + ": ")) throw;
    refuse("{}: {}", file, valid_utf8(error.what()));
  }
}

}  // namespace parapipe
