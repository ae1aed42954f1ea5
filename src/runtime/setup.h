// From the user's files and flags to things that run.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "compiler/compiler.h"
#include "platform/machine.h"
#include "platform/power.h"
#include "runtime/moved_cores.h"
#include "runtime/pipeline.h"

namespace parapipe {

/// The user's choices of what to run on.
struct Platform {
  /// A SoC file or the name of a built-in one. If it is empty, this machine is discovered.
  std::string soc;

  /// The reference backend's library, from --ort-library. Empty means the default one.
  std::string ort_library;

  /// A command that prints watts. If it is empty, a sensor is looked for.
  std::string power_command;

  Selection selection;

  /// Those that the program has attached.
  Devices devices;

  /// The CPUs to which plans are moved. If it is empty, they stay where they are.
  std::vector<int> cores;

  std::optional<Soc> read_soc() const;

  /// Null if there is no sensor.
  std::unique_ptr<EnergyMeter> open_meter() const;

  Backends& backends() const;

  /// The backends' own, with the attached devices. Throws InputError if one of those is not valid.
  EngineCatalogue catalogue() const;

  /// Takes up to a second, to measure the cores.
  Machine discover() const;

  /// Throws InputError if the reference backend's library cannot be loaded.
  Compiler compiler_for(Model model) const;

  /// As with_fixed_shapes(). But an If may have a branch that is invalid at those sizes, and the
  /// engine would refuse the model for it. The sizes are then fixed only for the frames.
  Model sized_model(Model model, const InputShapes& shapes) const;
};

/// A plan file that has been checked against its model and this machine.
struct BoundPlan {
  Model model;
  PlanScope scope;
  Plan plan;
  Origin origin;
  /// Those that the plan's clocks name.
  std::vector<ClockDomain> clock_domains;
  /// The plan as its file has it.
  std::optional<JsonValue> document;
  Expectation expected;
};

/// Throws InputError, naming the difference, if the plan is for another model or machine. If it is
/// not `to_run`, any machine will do.
BoundPlan bind_plan(const Path& model, const Path& plan, const Platform& platform,
                    bool to_run = true);

/// These two leave the plan on its own cores, for a caller that moves several together. The second
/// takes the model from a plan that is bound already.
BoundPlan bind_in_place(Model model, const JsonValue& plan, const Platform& platform,
                        bool to_run = true);
BoundPlan bind_beside(const BoundPlan& sibling, const JsonValue& plan, const Platform& platform);

/// Warns of each clock that is not the plan's, once in a process.
void warn_of_other_clocks(const BoundPlan& bound);

/// Compiles the plan, ready for frames.
std::unique_ptr<Pipeline> start(const BoundPlan& bound, const Platform& platform);

/// Compiles plans of one model, and starts pipelines with them.
class ModelLoader {
 public:
  /// With several plans, they share the weights that an engine packs, and a device's pieces.
  ModelLoader(const BoundPlan& any, const Platform& platform, bool has_several_plans);

  RunnablePlan compiled(const BoundPlan& bound);
  /// A stream with no name gets that of the model's file.
  std::unique_ptr<Pipeline> start(PlanSet plans, StreamSetting setting = {});

 private:
  Compiler compiler_;
  CompilerSource later_compilers_;
};

/// When it goes, it frees the weights that engines have packed into forms of their own. Declare it
/// before the loader that holds them.
struct MemoryTrim {
  MemoryTrim() = default;
  MemoryTrim(const MemoryTrim&) = delete;
  MemoryTrim& operator=(const MemoryTrim&) = delete;
  ~MemoryTrim();
};

}  // namespace parapipe
