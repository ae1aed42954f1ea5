// Wording that messages share.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/base.h"

namespace parapipe {

/// "'a', 'b', 'c'", shortened with a count when the list is long.
std::string quoted_list(const std::vector<std::string>& names);

/// "; did you mean 'x'?" if one of `known` is close to `name`, and otherwise a list of them.
std::string suggestion(std::string_view name, const std::vector<std::string>& known);

/// "1 task", "2 tasks".
std::string counted(long long count, std::string_view noun);

/// `text` with every byte that is not part of valid UTF-8 written as \xNN.
std::string valid_utf8(std::string_view text);

/// Quoted for a shell, if it needs that.
std::string shell_word(const std::string& word);

/// Orders runs of digits by value, so that frame2 comes before frame10.
bool natural_less(std::string_view a, std::string_view b);

/// Runs `work`, and puts the name of its file before the message of an InputError that lacks it.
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
