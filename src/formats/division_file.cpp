#include "formats/division_file.h"

namespace parapipe {
namespace {

/// The limit on positions and sizes. It is small enough that the product of two fits in 64 bits.
constexpr long long kLongestAxis = 1LL << 31;
constexpr int kMostAxes = 64;

int read_axis(const JsonValue& entry) {
  return static_cast<int>(entry["axis"].integer(0, kMostAxes));
}

int64_t length_or(const JsonValue& entry, const char* field, long long least, int64_t absent) {
  const auto value = entry.find(field);
  return value ? value->integer(least, kLongestAxis) : absent;
}

Division read_division(const JsonValue& entry, int op, const NameIndex& operators, const Dag& dag) {
  entry.allow_only({"by", "axis", "size", "step", "shared_bytes", "reads"});
  Division division{entry.text_or("by", ""), read_axis(entry),
                    entry["size"].integer(2, kLongestAxis), length_or(entry, "step", 1, 1),
                    entry.amount_or("shared_bytes", 0)};
  const auto reads = entry.find("reads");
  if (!reads) return division;
  for (const auto& [name, reach] : reads->fields()) {
    const int source = operators.find(name, reach);
    if (!std::ranges::binary_search(dag.predecessors(op), source, {}, &Arc::node)) {
      reach.refuse_here(fmt::format("no edge leads from '{}' to this operator", name));
    }
    reach.allow_only({"axis", "size", "stride", "before", "after"});
    division.reads[source] = {read_axis(reach), reach["size"].integer(1, kLongestAxis),
                              length_or(reach, "stride", 1, 1), length_or(reach, "before", 0, 0),
                              length_or(reach, "after", -kLongestAxis, 0)};
  }
  return division;
}

}  // namespace

std::vector<Divisibility> read_divisibility(const std::vector<JsonValue>& entries,
                                            const NameIndex& operators, const Dag& dag) {
  std::vector<Divisibility> divides(entries.size());
  bool has_any_field = false;
  for (int op = 0; op < isize(entries); ++op) {
    const auto constant = entries[op].find("constant");
    const auto ways = entries[op].find("divides");
    has_any_field = has_any_field || constant || ways;
    divides[op].is_constant = constant && constant->flag();
    for (const JsonValue& way : ways ? ways->items() : std::vector<JsonValue>{}) {
      Division division = read_division(way, op, operators, dag);
      if (divides[op].along(division.axis) != nullptr) way.refuse_here("the axis is listed twice");
      divides[op].ways.push_back(std::move(division));
    }
  }

  // A reader and its source each state the size of the axis between them, and must agree.
  for (int op = 0; op < isize(entries); ++op) {
    for (const Division& division : divides[op].ways) {
      for (const auto& [source, reach] : division.reads) {
        const Division* source_division = divides[source].along(reach.axis);
        if (source_division == nullptr || source_division->size == reach.size) continue;
        entries[op]["divides"].refuse_here(
            fmt::format("axis {} of '{}' has size {} here, and {} in its own entry", reach.axis,
                        operators.names()[source], reach.size, source_division->size));
      }
    }
  }
  if (!has_any_field) return {};
  return divides;
}

void add_divisibility(const PlanScope& scope, int op, Json& entry) {
  if (scope.divides.empty()) return;
  if (scope.divides[op].is_constant) entry["constant"] = true;
  for (const Division& division : scope.divides[op].ways) {
    Json way;
    if (!division.by.empty()) way["by"] = division.by;
    way.update({{"axis", division.axis}, {"size", division.size}});
    if (division.step != 1) way["step"] = division.step;
    if (division.shared_bytes > 0) way["shared_bytes"] = std::llround(division.shared_bytes);

    // The names differ, so each is appended without the search that setting a field would make.
    Json::object_t reads;
    for (const auto& [source, reach] : division.reads) {
      Json read = {{"axis", reach.axis}, {"size", reach.size}};
      if (reach.stride != 1) read["stride"] = reach.stride;
      if (reach.before != 0) read["before"] = reach.before;
      if (reach.after != 0) read["after"] = reach.after;
      reads.emplace_back(scope.operator_names[source], std::move(read));
    }
    if (!reads.empty()) way["reads"] = std::move(reads);
    entry["divides"].push_back(std::move(way));
  }
}

std::vector<Split> read_splits(const JsonValue& list, NameIndex& operators) {
  std::vector<Split> splits;
  for (const JsonValue& entry : list.items()) {
    entry.allow_only({"operator", "axis", "parts"});
    Split& split = splits.emplace_back(Split{operators.find(entry["operator"]), read_axis(entry)});
    for (const JsonValue& part : entry["parts"].some_items(kMostUnits)) {
      part.allow_only({"name", "from", "to"});
      operators.add(part["name"]);
      split.parts.push_back(
          {part["name"].text(),
           {part["from"].integer(0, kLongestAxis), part["to"].integer(0, kLongestAxis)}});
    }
  }
  return splits;
}

Json splits_json(const std::vector<Split>& splits, const PlanScope& scope) {
  Json list = Json::array();
  for (const Split& split : splits) {
    Json entry = {{"operator", scope.operator_names[split.op]}, {"axis", split.axis}};
    for (const Part& part : split.parts) {
      entry["parts"].push_back(
          {{"name", part.name}, {"from", part.span.from}, {"to", part.span.to}});
    }
    list.push_back(std::move(entry));
  }
  return list;
}

}  // namespace parapipe
