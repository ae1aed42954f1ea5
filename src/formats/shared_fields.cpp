#include "formats/shared_fields.h"

#include <map>
#include <utility>

#include "base/text.h"

namespace parapipe {
namespace {

constexpr long long kLargestDimension = 1LL << 40;

/// Whether an entry with neither "engine" nor "device" would mean this.
bool is_format_default(const EngineChoice& engine) {
  return engine.name == kDefaultEngine && engine.device.empty();
}

EngineChoice read_engine(const JsonValue& entry) {
  EngineChoice engine{entry.text_or("engine", kDefaultEngine), entry.text_or("device", ""),
                      entry.text_or("library", "")};
  if (const auto options = entry.find("options")) {
    for (const auto& [key, value] : options->fields()) engine.options[key] = value.text();
  }
  const auto stated = entry.find("needs_soc");
  engine.needs_soc =
      !engine.library.empty() || !engine.options.empty() || (stated && stated->flag());

  if (const auto precision = entry.find("precision")) {
    const int index = index_of(kPrecisionNames, precision->text());
    if (index == kNone) precision->refuse_here(R"(expected "exact", "fp16" or "bf16")");
    engine.precision = static_cast<Precision>(index);
  }
  return engine;
}

/// A processor that lists no units has one of its own name. New units are added to `all_units`.
std::vector<std::string> read_units(const JsonValue& entry, std::vector<std::string>& all_units) {
  const auto listed = entry.find("units");
  const std::vector<JsonValue> names =
      listed ? listed->some_items(kMostUnits) : std::vector{entry["name"]};

  NameIndex units("unit");
  for (const JsonValue& unit : names) {
    units.add(unit);
    if (intern(all_units, unit.text()) == kMostUnits) {
      unit.refuse_here(fmt::format("there are more than the limit of {} units", kMostUnits));
    }
  }
  return units.names();
}

DriverCost read_driver_cost(const JsonValue& entry) {
  entry.allow_only({"task_ms", "ms_per_mb", "share"});
  const DriverCost cost{entry.amount_or("task_ms", 0), entry.amount_or("ms_per_mb", 0),
                        entry.amount_or("share", 0)};
  if (cost.share > 1) entry["share"].refuse_here("a share is a fraction, from 0 to 1");
  return cost;
}

Contention read_contention(const JsonValue& entry) {
  entry.allow_only({"sensitivity", "pressure"});
  Contention contention{.sensitivity = entry.amount_or("sensitivity", 0)};
  if (const auto pressure = entry.find("pressure")) contention.pressure = pressure->amount();
  return contention;
}

Processor read_processor(const JsonValue& entry, std::vector<std::string>& all_units) {
  Processor processor;
  processor.name = entry["name"].text();
  processor.units = read_units(entry, all_units);
  processor.kind = entry.text_or("kind", "");
  processor.task_ms = entry.amount_or("task_ms", 0);
  processor.copy_ms_per_mb = entry.amount_or("copy_ms_per_mb", 0);
  processor.round_trip_ms_per_mb = entry.amount_or("round_trip_ms_per_mb", 0);
  processor.conversion_ms_per_mb = entry.amount_or("conversion_ms_per_mb", 0);
  processor.border_ms_per_mb = entry.amount_or("border_ms_per_mb", 0);
  if (const auto cost = entry.find("driver_cost")) processor.driver_cost = read_driver_cost(*cost);
  if (const auto given = entry.find("contention")) processor.contention = read_contention(*given);
  processor.engine = read_engine(entry);
  processor.driver = entry.text_or("driver", "");

  const auto stated = entry.find("takes_parts");
  processor.takes_parts = stated ? stated->flag() : takes_parts_by_default(processor.engine);
  return processor;
}

/// A link as the file lists it, and its position in the list.
struct ListedLink {
  Link link;
  int position;
};

/// By source and target processor, where kNone stands for "*".
using ListedLinks = std::map<std::pair<int, int>, ListedLink>;

/// The link that applies between two different processors. It is free if no entry matches.
Link best_match(const ListedLinks& listed, int from, int to) {
  const auto end = listed.end();
  if (const auto exact = listed.find({from, to}); exact != end) return exact->second.link;

  const auto to_any = listed.find({from, kNone});
  const auto from_any = listed.find({kNone, to});
  if (to_any != end && (from_any == end || to_any->second.position < from_any->second.position)) {
    return to_any->second.link;
  }
  if (from_any != end) return from_any->second.link;

  const auto any = listed.find({kNone, kNone});
  return any == end ? Link{} : any->second.link;
}

}  // namespace

InputShapes read_shapes(const JsonValue& object, const std::string& field) {
  InputShapes shapes;
  if (const auto all = object.find(field)) {
    for (const auto& [name, sizes] : all->fields()) {
      auto& shape = shapes[name];
      for (const JsonValue& size : sizes.items()) {
        shape.push_back(size.integer(0, kLargestDimension));
      }
    }
  }
  return shapes;
}

NameIndex::NameIndex(std::string noun, const std::vector<std::string>& names)
    : noun_(std::move(noun)), names_(names) {
  for (int i = 0; i < isize(names); ++i) positions_.emplace(names[i], i);
}

void NameIndex::add(const JsonValue& name) {
  if (!positions_.emplace(name.name(), isize(names_)).second) {
    name.refuse_here(fmt::format("the {} '{}' is listed twice", noun_, name.text()));
  }
  names_.push_back(name.text());
}

int NameIndex::find(const std::string& name, const JsonValue& place) const {
  const auto found = positions_.find(name);
  if (found == positions_.end()) {
    place.refuse_here(fmt::format("unknown {} '{}'{}", noun_, name, suggestion(name, names_)));
  }
  return found->second;
}

std::vector<Processor> read_processors(const JsonValue& list,
                                       const std::vector<std::string>& other_fields) {
  std::vector<std::string> fields = {"name",
                                     "kind",
                                     "units",
                                     "task_ms",
                                     "copy_ms_per_mb",
                                     "engine",
                                     "device",
                                     "driver",
                                     "needs_soc",
                                     "takes_parts",
                                     "round_trip_ms_per_mb",
                                     "precision",
                                     "conversion_ms_per_mb",
                                     "border_ms_per_mb",
                                     "driver_cost",
                                     "contention"};
  fields.insert(fields.end(), other_fields.begin(), other_fields.end());

  NameIndex names("processor");
  std::vector<std::string> all_units;
  std::vector<Processor> processors;
  for (const JsonValue& entry : list.some_items(kMostProcessors)) {
    entry.allow_only(fields);
    const JsonValue name = entry["name"];
    names.add(name);
    if (name.text() == "*") name.refuse_here("'*' is kept for links, where it means any processor");
    processors.push_back(read_processor(entry, all_units));
  }
  return processors;
}

bool takes_parts_by_default(const EngineChoice& engine) { return is_format_default(engine); }

Json processor_json(const Processor& processor) {
  Json entry = {{"name", processor.name}};
  if (!processor.kind.empty()) entry["kind"] = processor.kind;
  entry["units"] = processor.units;
  if (!is_format_default(processor.engine)) entry["engine"] = processor.engine.name;
  if (!processor.engine.device.empty()) entry["device"] = processor.engine.device;
  if (const Precision precision = processor.engine.precision; precision != Precision::kExact) {
    entry["precision"] = name_of(precision);
  }
  if (!processor.driver.empty()) entry["driver"] = processor.driver;
  if (processor.engine.needs_soc) entry["needs_soc"] = true;
  return entry;
}

Grid<Link> read_links(const JsonValue& document, const std::vector<Processor>& processors) {
  const int count = isize(processors);
  Grid<Link> links(count, count);
  const auto list = document.find("links");
  if (!list) return links;

  const NameIndex names("processor", names_of(processors));
  ListedLinks listed;
  for (const JsonValue& entry : list->items()) {
    entry.allow_only({"from", "to", "fixed_ms", "ms_per_mb", "mj_per_mb"});
    const auto end = [&](const JsonValue& name) {
      return name.text() == "*" ? kNone : names.find(name);
    };
    const std::pair ends(end(entry["from"]), end(entry["to"]));
    const Link link{entry.amount_or("fixed_ms", 0), entry.amount_or("ms_per_mb", 0),
                    entry.amount_or("mj_per_mb", 0)};
    if (ends.first != kNone && ends.first == ends.second && link != Link{}) {
      entry.refuse_here("a link joins two different processors; task_ms is the cost within one");
    }
    listed.emplace(ends, ListedLink{link, isize(listed)});
  }

  for (int from = 0; from < count; ++from) {
    for (int to = 0; to < count; ++to) {
      if (from != to) links[from][to] = best_match(listed, from, to);
    }
  }
  return links;
}

Origin read_origin(const JsonValue& document) {
  Origin origin;
  origin.source = document.text_or("source", "");
  origin.energy = document.text_or("energy_source", "");
  if (const auto model = document.find("model")) {
    model->allow_only({"name", "fingerprint", "profiled_shapes", "fixed_shapes"});
    origin.model_name = model->text_or("name", "");
    origin.model_fingerprint = model->text_or("fingerprint", "");
    origin.profiled_shapes = read_shapes(*model, "profiled_shapes");
    origin.fixed_shapes = read_shapes(*model, "fixed_shapes");
  }
  if (const auto machine = document.find("machine")) {
    machine->allow_only({"cpu"});
    origin.cpu = machine->text_or("cpu", "");
  }
  return origin;
}

void add_origin(const Origin& origin, Json& document) {
  const auto add = [&](const char* pointer, const auto& value) {
    if (!value.empty()) document[Json::json_pointer(pointer)] = value;
  };
  add("/source", origin.source);
  add("/energy_source", origin.energy);
  add("/model/name", origin.model_name);
  add("/model/fingerprint", origin.model_fingerprint);
  add("/model/profiled_shapes", origin.profiled_shapes);
  add("/model/fixed_shapes", origin.fixed_shapes);
  add("/machine/cpu", origin.cpu);
}

}  // namespace parapipe
