// Strict reading of JSON files that people may write by hand. Every error gives the file, the line
// and the field.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/files.h"

namespace parapipe {

/// One value inside a parsed JSON file. It keeps the file alive, so it can still report its own
/// place after the reading is over. Every method throws InputError if the value is not of the kind
/// that the method expects.
class JsonValue {
 public:
  /// Parses `text` and returns its top-level value. The file's name, and the number of the line on
  /// which the text starts there, are used only in messages.
  static JsonValue parse(std::string text, std::string file_name, int first_line = 1);
  static JsonValue read(const Path& path);

  /// Checks that the "format" field equals `format`, and that "version" is at most
  /// `newest_version`.
  void require_format(std::string_view format, int newest_version) const;
  /// Refuses any field that is not listed, so that a typing mistake cannot go unnoticed. The field
  /// "note" is always allowed, and holds free text.
  void allow_only(const std::vector<std::string>& fields) const;

  /// Returns a required field of an object.
  JsonValue operator[](const std::string& field) const;
  /// Returns an optional field of an object, or nothing if it is absent or null.
  std::optional<JsonValue> find(const std::string& field) const;
  /// Returns all fields of an object that are not null, sorted by name.
  std::vector<std::pair<std::string, JsonValue>> fields() const;
  /// Returns the items of a list.
  std::vector<JsonValue> items() const;
  /// Returns the items of a list that must have between one and `most` of them.
  std::vector<JsonValue> some_items(int most) const;

  std::string text() const;
  /// Returns text that must not be empty.
  std::string name() const;
  bool flag() const;
  /// Returns a number that must be finite and not negative.
  double amount() const;
  /// Returns a whole number that must lie between `least` and `most`, inclusive.
  long long integer(long long least, long long most) const;

  /// These read an optional field, and return `absent` if it is not there.
  std::string text_or(const std::string& field, const std::string& absent) const;
  double amount_or(const std::string& field, double absent) const;

  /// Returns the value as it was parsed, for copying it into another file.
  const nlohmann::json& content() const { return *value_; }

  /// Throws InputError with the file, line and field of this value, followed by `problem`.
  [[noreturn]] void refuse_here(std::string_view problem) const;

 private:
  struct File;
  JsonValue(std::shared_ptr<const File> file, const nlohmann::json* value)
      : file_(std::move(file)), value_(value) {}
  void require(bool holds, std::string_view kind) const;

  std::shared_ptr<const File> file_;
  const nlohmann::json* value_;
};

}  // namespace parapipe
