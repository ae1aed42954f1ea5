// Processors, and the operators and processors to which a plan's numbers refer.
#pragma once

#include <bitset>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/dag.h"
#include "base/input_limits.h"
#include "formats/division.h"
#include "formats/precision.h"

namespace parapipe {

struct Device;

/// What a file means when a processor has no "engine" field.
inline constexpr const char* kDefaultEngine = "onnxruntime";

/// What computes on a processor. Only the backend of that name interprets the other fields.
struct EngineChoice {
  std::string name = kDefaultEngine;

  /// The engine's own name for the hardware. If it is empty, the engine uses the CPU.
  std::string device;

  /// A plugin to load, and options to pass on. They can make an engine run any code, so they come
  /// only from the user's SoC file, and never from a plan.
  std::string library;
  std::map<std::string, std::string> options;

  /// Whether the SoC file gave it a plugin or options, so that its plans need that file to run.
  bool needs_soc = false;

  Precision precision = Precision::kExact;

  /// The device itself, if the user's program has attached it. No file can give this.
  std::shared_ptr<const Device> attached;

  auto operator<=>(const EngineChoice&) const = default;
};

/// The time that an accelerator's tasks take from its driver core.
struct DriverCost {
  /// For each task, and for each megabyte that crosses the task's border.
  double task_ms = 0;
  double ms_per_mb = 0;

  /// The fraction of its operators' time.
  double share = 0;

  bool operator==(const DriverCost&) const = default;
};

/// How a processor and the others slow each other down, through the memory and caches they share.
struct Contention {
  /// The fraction by which its tasks take longer, for each unit of pressure from other processors.
  double sensitivity = 0;
  /// The pressure that it puts on the others while it is busy. By default, 1 for each of its units.
  std::optional<double> pressure;

  bool operator==(const Contention&) const = default;
};

/// An engine on a set of units. A unit named cpuN is the operating system's CPU number N.
struct Processor {
  std::string name;

  /// Such as "cpu", "gpu" or "npu". It may be empty.
  std::string kind;
  std::vector<std::string> units;

  /// The dispatch overhead, which is added once to each task. Only cost tables give it.
  double task_ms = 0;

  /// What it costs to copy a tensor, as joining parts does. Only cost tables give it.
  double copy_ms_per_mb = 0;

  EngineChoice engine;

  /// For an accelerator with no CPU among its units, the CPU that feeds it. That CPU stays free for
  /// other tasks meanwhile, apart from the `driver_cost`.
  std::string driver;

  /// Whether the planner may give it the parts of a split operator. Any processor may read their
  /// results. Its backend declares this, and a cost table records it.
  bool takes_parts = true;

  /// What it costs to pass a tensor from one of its tasks to a later one, if the engine cannot keep
  /// the tensor as it is. A GPU that goes through the host's memory pays this. Only cost tables
  /// give it.
  double round_trip_ms_per_mb = 0;

  /// What it adds, on its side of a cut, to pass a tensor that cannot stay in blocks of channels.
  /// Only cost tables give it.
  double conversion_ms_per_mb = 0;

  /// How much longer a task keeps the processor busy for each megabyte that it takes from other
  /// tasks or gives to them. Only cost tables give this and the next two.
  double border_ms_per_mb = 0;
  DriverCost driver_cost;
  Contention contention;
};

/// A set of units, by their positions in PlanScope::unit_names.
using UnitSet = std::bitset<kMostUnits>;

/// What a plan's indices refer to: the operators, how they depend on each other, and the
/// processors. The planner takes it from a cost table, the runtime from a model and a machine.
struct PlanScope {
  PlanScope() = default;
  /// Numbers the units. Throws InputError if there are too many.
  PlanScope(std::vector<std::string> names, Dag graph, std::vector<Processor> available);

  /// The same operators, which divide in the same ways, with these processors.
  PlanScope with_processors(std::vector<Processor> others) const;

  int operator_count() const { return dag.size(); }
  int processor_count() const { return isize(processors); }
  int unit_count() const { return isize(unit_names); }
  bool overlap(int a, int b) const { return (unit_sets[a] & unit_sets[b]).any(); }

  std::vector<std::string> operator_names;
  Dag dag;
  /// By operator; empty if none may be split.
  std::vector<Divisibility> divides;
  std::vector<Processor> processors;
  std::vector<std::string> unit_names;
  /// By processor: its units as indices into unit_names, as a list and as a set.
  std::vector<std::vector<int>> units;
  std::vector<UnitSet> unit_sets;
  /// By processor: the unit that is its driver core, or kNone.
  std::vector<int> drivers;
};

/// Returns a processor's units as positions in `names`, to which it adds those that are new. That
/// gives the units of several scopes one numbering. Throws InputError if there are too many.
UnitSet units_among(std::vector<std::string>& names, const PlanScope& scope, int processor);

/// The units that are CPU cores.
UnitSet cores_of(const PlanScope& scope);

/// Whether it computes on something other than CPU cores. If it has no kind, its units' names tell.
bool is_accelerator(const Processor& processor);

/// Whether it is several cores. An accelerator that holds its driver core is not.
inline bool is_team(const Processor& processor) {
  return processor.units.size() > 1 && !is_accelerator(processor);
}

std::vector<std::string> names_of(const std::vector<Processor>& processors);

/// Sizes of a model's inputs, by name.
using InputShapes = std::map<std::string, std::vector<int64_t>>;

/// Where a cost table's figures come from. A plan inherits it. Empty text means "not stated".
struct Origin {
  /// "measured" or "modelled".
  std::string source;
  /// How its energies were found, if not as its times were.
  std::string energy;
  std::string model_name;
  /// Identifies the model's structure, whatever its weights' values.
  std::string model_fingerprint;
  InputShapes profiled_shapes;
  /// The inputs that accept no other size than the profiled one.
  InputShapes fixed_shapes;
  /// The model of processor that was measured.
  std::string cpu;
};

}  // namespace parapipe
