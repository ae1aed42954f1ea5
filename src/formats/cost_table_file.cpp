#include "formats/cost_table_file.h"

#include "base/text.h"
#include "formats/clock_file.h"
#include "formats/division_file.h"

namespace parapipe {
namespace {

constexpr const char* kCostTableFormat = "parapipe-costs";
constexpr int kCostTableVersion = 1;
/// Operators times processors. It keeps a small file from asking for gigabytes of memory.
constexpr long long kMostCells = 50'000'000;

Dag read_edges(const JsonValue& document, const NameIndex& operators) {
  const auto list = document.find("edges");
  const std::vector<JsonValue> entries = list ? list->items() : std::vector<JsonValue>{};
  std::vector<Edge> edges;
  for (const JsonValue& entry : entries) {
    entry.allow_only({"from", "to", "bytes", "unblocked"});
    const auto is_unblocked = entry.find("unblocked");
    edges.push_back({operators.find(entry["from"]), operators.find(entry["to"]),
                     entry["bytes"].amount(), is_unblocked && is_unblocked->flag()});
  }

  Dag dag(isize(operators.names()), std::move(edges));
  const std::vector<int> cycle = find_cycle(dag);
  if (cycle.empty()) return dag;

  // Of the cycle's edges, the one that is listed last is the likeliest mistake, so point at it.
  std::vector<std::string> members;
  std::vector<int> next(dag.size(), kNone);
  for (int i = 0; i < isize(cycle); ++i) {
    members.push_back(operators.names()[cycle[i]]);
    next[cycle[i]] = cycle[(i + 1) % cycle.size()];
  }
  int last = isize(entries) - 1;
  while (next[dag.edges()[last].from] != dag.edges()[last].to) --last;
  entries[last].refuse_here("this edge closes a cycle through " + quoted_list(members));
}

void read_costs(const JsonValue& entry, int op, const NameIndex& processors, CostTable& table) {
  const auto times = entry["ms"].fields();
  if (times.empty()) {
    entry["ms"].refuse_here(fmt::format("no processor can run '{}'", table.operator_names[op]));
  }
  for (const auto& [name, ms] : times) table.ms[op][processors.find(name, ms)] = ms.amount();
  if (const auto energies = entry.find("mj")) {
    for (const auto& [name, mj] : energies->fields()) {
      table.mj[op][processors.find(name, mj)] = mj.amount();
    }
  }
}

/// Optional fields are left out at their defaults, so that a table which does not need one can
/// still be read by a release that does not know it.
Json processor_json_with_costs(const Processor& processor) {
  Json entry = processor_json(processor);
  entry["task_ms"] = processor.task_ms;
  if (processor.copy_ms_per_mb > 0) entry["copy_ms_per_mb"] = processor.copy_ms_per_mb;
  if (processor.round_trip_ms_per_mb > 0) {
    entry["round_trip_ms_per_mb"] = processor.round_trip_ms_per_mb;
  }
  if (processor.conversion_ms_per_mb > 0) {
    entry["conversion_ms_per_mb"] = processor.conversion_ms_per_mb;
  }
  if (processor.border_ms_per_mb > 0) entry["border_ms_per_mb"] = processor.border_ms_per_mb;
  if (const DriverCost& cost = processor.driver_cost; cost != DriverCost{}) {
    entry["driver_cost"] = {
        {"task_ms", cost.task_ms}, {"ms_per_mb", cost.ms_per_mb}, {"share", cost.share}};
  }
  const auto& [sensitivity, pressure] = processor.contention;
  if (sensitivity > 0) entry["contention"]["sensitivity"] = sensitivity;
  if (pressure) entry["contention"]["pressure"] = *pressure;
  if (processor.takes_parts != takes_parts_by_default(processor.engine)) {
    entry["takes_parts"] = processor.takes_parts;
  }
  return entry;
}

Json links_json(const CostTable& table) {
  Json links = Json::array();
  for (int from = 0; from < table.processor_count(); ++from) {
    for (int to = 0; to < table.processor_count(); ++to) {
      const Link& link = table.links[from][to];
      if (link == Link{}) continue;
      links.push_back({{"from", table.processors[from].name},
                       {"to", table.processors[to].name},
                       {"fixed_ms", link.fixed_ms},
                       {"ms_per_mb", link.ms_per_mb}});
      if (link.mj_per_mb > 0) links.back()["mj_per_mb"] = link.mj_per_mb;
    }
  }
  return links;
}

Json operator_json(const CostTable& table, int op) {
  Json entry = {{"name", table.operator_names[op]}, {"ms", Json::object()}};
  for (int p = 0; p < table.processor_count(); ++p) {
    if (!table.can_run(op, p)) continue;
    entry["ms"][table.processors[p].name] = table.ms[op][p];
    if (!std::isnan(table.mj[op][p])) entry["mj"][table.processors[p].name] = table.mj[op][p];
  }
  add_divisibility(table, op, entry);
  return entry;
}

Json cost_table_json(const CostTable& table) {
  Json document = {
      {"format", kCostTableFormat}, {"version", kCostTableVersion}, {"name", table.name}};
  add_origin(table.origin, document);
  if (table.idle_w > 0) document["idle_w"] = table.idle_w;
  if (table.copies_per_task && !table.divides.empty()) document["copies_per_task"] = true;

  for (const Processor& processor : table.processors) {
    document["processors"].push_back(processor_json_with_costs(processor));
  }
  if (!table.clocks.empty()) document["clocks"] = clock_domains_json(table);
  document["links"] = links_json(table);
  for (int op = 0; op < table.operator_count(); ++op) {
    document["operators"].push_back(operator_json(table, op));
  }

  Json& edges = document["edges"] = Json::array();
  for (const Edge& edge : table.dag.edges()) {
    edges.push_back({{"from", table.operator_names[edge.from]},
                     {"to", table.operator_names[edge.to]},
                     {"bytes", std::llround(edge.bytes)}});
    if (edge.is_unblocked) edges.back()["unblocked"] = true;
  }
  return document;
}

/// The entries of each list have the same order in both, except for the links.
void copy_notes(const Json& original, Json& copy) {
  if (!original.is_structured() || original.type() != copy.type()) return;
  for (size_t i = 0; original.is_array() && i < std::min(original.size(), copy.size()); ++i) {
    copy_notes(original[i], copy[i]);
  }
  if (original.is_array()) return;

  for (const auto& [field, value] : original.items()) {
    if (field == "note") copy[field] = value;
    if (field != "links" && copy.contains(field)) copy_notes(value, copy[field]);
  }
}

/// Stars are written out and free links are left out, so a note goes to each link that it was
/// about.
void copy_notes_of_links(const Json& original, Json& copy) {
  for (const Json& noted : original) {
    if (!noted.contains("note")) continue;
    for (Json& link : copy) {
      const auto matches = [&](const char* end) {
        return noted[end] == "*" || noted[end] == link[end];
      };
      if (matches("from") && matches("to")) link["note"] = noted["note"];
    }
  }
}

}  // namespace

CostTable read_cost_table(const JsonValue& document) {
  document.require_format(kCostTableFormat, kCostTableVersion);
  document.allow_only({"format", "version", "name", "source", "energy_source", "model", "machine",
                       "idle_w", "copies_per_task", "processors", "clocks", "links", "operators",
                       "edges"});

  const std::vector<Processor> processors = read_processors(document["processors"]);
  const std::vector<JsonValue> entries = document["operators"].some_items(kMostOperators);
  if (std::ssize(entries) * std::ssize(processors) > kMostCells) {
    document.refuse_here(
        fmt::format("operators times processors is over the limit of {}", kMostCells));
  }

  NameIndex operators("operator");
  for (const JsonValue& entry : entries) {
    entry.allow_only({"name", "ms", "mj", "divides", "constant"});
    operators.add(entry["name"]);
  }

  CostTable table(PlanScope(operators.names(), read_edges(document, operators), processors));
  table.name = document.text_or("name", "");
  table.divides = read_divisibility(entries, operators, table.dag);
  table.origin = read_origin(document);
  table.idle_w = document.amount_or("idle_w", 0);
  const auto copies_per_task = document.find("copies_per_task");
  table.copies_per_task = copies_per_task && copies_per_task->flag();
  table.links = read_links(document, processors);
  if (const auto list = document.find("clocks")) table.clocks = read_clock_domains(*list, table);

  const NameIndex processor_names("processor", names_of(processors));
  for (int op = 0; op < isize(entries); ++op) read_costs(entries[op], op, processor_names, table);
  return table;
}

std::string cost_table_text(const CostTable& table) { return to_text(cost_table_json(table)); }

std::string cost_table_text(const CostTable& table, const JsonValue& original) {
  const Json noted = original.content();
  Json document = cost_table_json(table);
  copy_notes(noted, document);
  copy_notes_of_links(noted.value("links", Json()), document["links"]);
  return to_text(document);
}

}  // namespace parapipe
