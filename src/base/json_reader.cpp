#include "base/json_reader.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "base/base.h"
#include "base/input_limits.h"
#include "base/text.h"

namespace parapipe {

using nlohmann::json;

struct JsonValue::File {
  std::string name;
  int first_line;
  std::string text;
  json root;
};

namespace {

/// Larger amounts are typing mistakes, and their sums could overflow.
constexpr double kLargestAmount = 1e15;

/// Builds the tree of values in one pass. Unlike the library's own builder, it gives up at a
/// repeated field, at too many values and at deep nesting.
class JsonBuilder final : public nlohmann::json_sax<json> {
 public:
  /// Returns nothing if the text has any problem. JsonScanner then says which.
  static std::optional<json> build(const std::string& text) {
    json root;
    JsonBuilder builder(root);
    const bool is_valid = json::sax_parse(text, &builder, json::input_format_t::json,
                                          /*strict=*/true, /*ignore_comments=*/true);
    if (!is_valid) return std::nullopt;
    return std::make_optional(std::move(root));
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t&) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t&) override { return false; }
  bool start_object(std::size_t) override { return open(json::value_t::object); }
  bool start_array(std::size_t) override { return open(json::value_t::array); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool parse_error(std::size_t, const std::string&, const json::exception&) override {
    return false;
  }

  bool key(string_t& name) override {
    const auto [field, is_new] = levels_.back()->get_ref<json::object_t&>().try_emplace(name);
    place_ = &field->second;
    return is_new;
  }

 private:
  explicit JsonBuilder(json& root) : place_(&root) {}

  bool add(json value) {
    if (!levels_.empty() && levels_.back()->is_array()) place_ = &levels_.back()->emplace_back();
    *place_ = std::move(value);
    return ++values_ <= kMostJsonValues;
  }

  bool open(json::value_t kind) {
    if (isize(levels_) == kDeepestJson || !add(kind)) return false;
    levels_.push_back(place_);
    return true;
  }

  bool close() {
    levels_.pop_back();
    return true;
  }

  /// Where the latest value went, or after a key, where the next one goes.
  json* place_;
  /// The objects and lists that have been entered and not yet left.
  std::vector<json*> levels_;
  int values_ = 0;
};

/// A pass over JSON text that builds no values, and keeps track of its place. It reads the file
/// again, but only when an error is about to be reported. It has two uses.
///
/// With a null `root` and `target`, it finds the problem at which JsonBuilder gave up.
///
/// After parsing, it finds the line of a value, which the parser does not record. It follows the
/// text and the parsed tree under `root` side by side, and stops when it reaches `target`.
class JsonScanner : public nlohmann::json_sax<json> {
 public:
  JsonScanner(const std::string& text, const json* root, const json* target)
      : text_(text), stream_(text), root_(root), target_(target) {
    json::sax_parse(stream_, this, json::input_format_t::json, /*strict=*/true,
                    /*ignore_comments=*/true);
  }

  /// Returns what is wrong with the text, or an empty string.
  const std::string& problem() const { return problem_; }

  /// Returns the line and the field at which the scan stopped, as in "12: operators[3].ms".
  std::string place(int first_line) const {
    std::string path;
    for (const Level& level : levels_) {
      if (level.is_array && level.items > 0) path += fmt::format("[{}]", level.items - 1);
      if (!level.keys.empty()) path += (path.empty() ? "" : ".") + level.key;
    }
    // The parser reads one character past a number, which may be the end of its line.
    const auto end = std::clamp<std::streamoff>(offset_ - 1, 0, std::ssize(text_));
    const auto line = first_line + std::count(text_.begin(), text_.begin() + end, '\n');
    return path.empty() ? fmt::format("{}", line) : fmt::format("{}: {}", line, path);
  }

  bool null() override { return visit(); }
  bool boolean(bool) override { return visit(); }
  bool number_integer(number_integer_t) override { return visit(); }
  bool number_unsigned(number_unsigned_t) override { return visit(); }
  bool number_float(number_float_t, const string_t&) override { return visit(); }
  bool string(string_t&) override { return visit(); }
  bool binary(binary_t&) override { return visit(); }
  bool start_object(std::size_t) override { return visit() && open(false); }
  bool start_array(std::size_t) override { return visit() && open(true); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    levels_.back().key = name;
    const bool is_new = levels_.back().keys.insert(name).second;
    if (!is_new) return stop("this field is given twice");
    return true;
  }

  bool parse_error(std::size_t, const std::string&, const json::exception& error) override {
    // Keep the library's description of the error, without its error code and position.
    const std::string what = error.what();
    const size_t dash = what.find(" - ");
    const size_t start = dash == std::string::npos ? what.find("] ") + 2 : dash + 3;
    levels_.clear();
    return stop("not valid JSON: " + valid_utf8(what.substr(start, 160)));
  }

 private:
  /// An object or list that the scan has entered and not yet left.
  struct Level {
    bool is_array;
    const json* value;  // null when there is no target
    size_t items = 0;
    std::string key;
    std::set<std::string> keys;
  };

  /// Is called at the start of every value. Like all the handlers, it returns whether to go on.
  bool visit() {
    if (++values_ > kMostJsonValues) {
      levels_.clear();
      return stop(fmt::format("the file is over the limit of {} values", kMostJsonValues));
    }

    current_ = root_;
    if (!levels_.empty()) {
      Level& level = levels_.back();
      ++level.items;
      if (root_ != nullptr) {
        current_ = level.is_array ? &level.value->at(level.items - 1) : &level.value->at(level.key);
      }
    }

    const bool is_target = target_ != nullptr && current_ == target_;
    if (is_target) return stop("");
    return true;
  }

  bool open(bool is_array) {
    if (isize(levels_) == kDeepestJson) {
      levels_.clear();
      return stop(fmt::format("nested deeper than the limit of {} levels", kDeepestJson));
    }
    levels_.push_back({is_array, current_});
    return true;
  }

  bool close() {
    levels_.pop_back();
    return true;
  }

  bool stop(std::string problem) {
    problem_ = std::move(problem);
    offset_ = stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in);
    return false;
  }

  const std::string& text_;
  std::istringstream stream_;
  const json* root_;
  const json* target_;
  const json* current_ = nullptr;
  std::vector<Level> levels_;
  int values_ = 0;
  std::streamoff offset_ = 0;
  std::string problem_;
};

}  // namespace

JsonValue JsonValue::parse(std::string text, std::string file_name, int first_line) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    refuse("{}: is in UTF-16; save it as UTF-8", file_name);
  }
  std::optional<json> root = JsonBuilder::build(text);
  if (!root) {
    const JsonScanner scan(text, nullptr, nullptr);
    refuse("{}:{}: {}", file_name, scan.place(first_line), scan.problem());
  }
  auto file = std::make_shared<File>(
      File{std::move(file_name), first_line, std::move(text), std::move(*root)});
  return {file, &file->root};
}

JsonValue JsonValue::read(const Path& path) {
  return parse(read_file(path, kLargestJsonBytes), path.string());
}

void JsonValue::require_format(std::string_view format, int newest_version) const {
  if (!value_->is_object() || !value_->contains("format")) {
    refuse_here(fmt::format(R"(not a {0} file: it has no "format": "{0}")", format));
  }
  if (const JsonValue found = (*this)["format"]; found.text() != format) {
    found.refuse_here(fmt::format("expected a {} file, but this is '{}'", format, found.text()));
  }
  const JsonValue version = (*this)["version"];
  if (version.integer(1, std::numeric_limits<int>::max()) > newest_version) {
    version.refuse_here(fmt::format("version {} needs a newer parapipe; this one reads up to {}",
                                    version.value_->dump(), newest_version));
  }
}

void JsonValue::allow_only(const std::vector<std::string>& fields) const {
  require(value_->is_object(), "an object");
  for (const auto& [key, value] : value_->get_ref<const json::object_t&>()) {
    if (key != "note" && !contains(fields, key)) {
      JsonValue(file_, &value)
          .refuse_here(fmt::format("unknown field '{}'{}", key, suggestion(key, fields)));
    }
  }
}

JsonValue JsonValue::operator[](const std::string& field) const {
  std::optional<JsonValue> found = find(field);
  if (!found) refuse_here(fmt::format("the field '{}' is missing", field));
  return std::move(*found);
}

std::optional<JsonValue> JsonValue::find(const std::string& field) const {
  require(value_->is_object(), "an object");
  const auto found = value_->find(field);
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return JsonValue(file_, &*found);
}

std::vector<std::pair<std::string, JsonValue>> JsonValue::fields() const {
  require(value_->is_object(), "an object");
  std::vector<std::pair<std::string, JsonValue>> all;
  all.reserve(value_->size());
  for (const auto& [key, value] : value_->get_ref<const json::object_t&>()) {
    if (!value.is_null()) all.emplace_back(key, JsonValue(file_, &value));
  }
  return all;
}

std::vector<JsonValue> JsonValue::items() const {
  require(value_->is_array(), "a list");
  std::vector<JsonValue> all;
  all.reserve(value_->size());
  for (const json& item : *value_) all.push_back({file_, &item});
  return all;
}

std::vector<JsonValue> JsonValue::some_items(int most) const {
  require(value_->is_array(), "a list");
  if (value_->empty()) refuse_here("the list is empty");
  if (isize(*value_) > most) {
    refuse_here(fmt::format("{} entries are over the limit of {}", value_->size(), most));
  }
  return items();
}

std::string JsonValue::text() const {
  require(value_->is_string(), "text in quotes");
  return value_->get<std::string>();
}

std::string JsonValue::name() const {
  std::string found = text();
  if (found.empty()) refuse_here("the name is empty");
  return found;
}

bool JsonValue::flag() const {
  require(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

double JsonValue::amount() const {
  require(value_->is_number(), "a number");
  const auto number = value_->get<double>();
  if (number < 0) refuse_here(fmt::format("{} is negative", number));
  if (number > kLargestAmount) {
    refuse_here(fmt::format("{} is over the limit of {:g}", number, kLargestAmount));
  }
  return number;
}

long long JsonValue::integer(long long least, long long most) const {
  const double number = value_->is_number() ? value_->get<double>() : std::nan("");
  const bool is_valid = number == std::floor(number) && number >= static_cast<double>(least) &&
                        number <= static_cast<double>(most);
  if (!is_valid) require(false, fmt::format("a whole number from {} to {}", least, most));
  return static_cast<long long>(number);
}

std::string JsonValue::text_or(const std::string& field, const std::string& absent) const {
  const auto found = find(field);
  return found ? found->text() : absent;
}

double JsonValue::amount_or(const std::string& field, double absent) const {
  const auto found = find(field);
  return found ? found->amount() : absent;
}

void JsonValue::refuse_here(std::string_view problem) const {
  refuse("{}:{}: {}", file_->name,
         JsonScanner(file_->text, &file_->root, value_).place(file_->first_line), problem);
}

void JsonValue::require(bool holds, std::string_view kind) const {
  if (holds) return;
  const std::string found = value_->is_array()    ? "a list"
                            : value_->is_object() ? "an object"
                                                  : valid_utf8(value_->dump().substr(0, 60));
  refuse_here(fmt::format("expected {}, found {}", kind, found));
}

}  // namespace parapipe
