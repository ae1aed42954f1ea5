// The fields that cost tables, plans and SoC files have in common.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "base/json_reader.h"
#include "base/json_writer.h"
#include "formats/cost_table.h"

namespace parapipe {

/// Finds names, and reports an unknown one at its place in the file.
class NameIndex {
 public:
  /// `noun` says what the names are of, for messages.
  explicit NameIndex(std::string noun, const std::vector<std::string>& names = {});

  /// Refuses a name that is already there.
  void add(const JsonValue& name);
  /// The name's position. Refuses an unknown name, and points at `place`.
  int find(const std::string& name, const JsonValue& place) const;
  int find(const JsonValue& name) const { return find(name.text(), name); }
  const std::vector<std::string>& names() const { return names_; }

 private:
  std::string noun_;
  std::vector<std::string> names_;
  std::unordered_map<std::string, int> positions_;
};

/// Reads a list of processors whose entries may also hold `other_fields`.
std::vector<Processor> read_processors(const JsonValue& list,
                                       const std::vector<std::string>& other_fields = {});
/// What a processor is, without its costs.
Json processor_json(const Processor& processor);

/// What a file means when it leaves out a processor's "takes_parts": true, unless the entry names
/// a device, or an engine other than the format's default.
bool takes_parts_by_default(const EngineChoice& engine);

/// Reads the document's optional "links", by source and target processor. An end of "*" stands
/// for every processor; where several entries match, the one with fewer stars wins, and then the
/// first listed.
Grid<Link> read_links(const JsonValue& document, const std::vector<Processor>& processors);

/// Reads an optional field that gives the sizes of inputs by their names.
InputShapes read_shapes(const JsonValue& object, const std::string& field);

/// Reads and writes the document's optional "source", "model" and "machine".
Origin read_origin(const JsonValue& document);
void add_origin(const Origin& origin, Json& document);

}  // namespace parapipe
