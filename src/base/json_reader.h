// Strict reading of JSON that people type. Every error gives the file, the line and the field.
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

/// A value inside a parsed file, which it keeps alive. Every method throws InputError when the
/// value is not of the kind asked for.
class JsonValue {
 public:
  /// The top-level value of `text`; `file_name` is for messages.
  static JsonValue parse(std::string text, std::string file_name);
  static JsonValue read(const Path& path);

  /// Checks the "format" and "version" fields.
  void require_format(std::string_view format, int newest_version) const;
  /// Refuses any other field, except "note", which is free text everywhere.
  void allow_only(const std::vector<std::string>& fields) const;

  JsonValue operator[](const std::string& field) const;
  /// Nothing if the field is absent or null.
  std::optional<JsonValue> find(const std::string& field) const;
  std::vector<std::pair<std::string, JsonValue>> fields() const;
  std::vector<JsonValue> items() const;
  /// As items(), but there must be between one and `most`.
  std::vector<JsonValue> some_items(int most) const;

  std::string text() const;
  /// Text that is not empty.
  std::string name() const;
  bool flag() const;
  /// A finite number that is not negative.
  double amount() const;
  long long integer(long long least, long long most) const;

  std::string text_or(const std::string& field, const std::string& absent) const;
  double amount_or(const std::string& field, double absent) const;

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
