// From the user's files and flags to things that run.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "compiler/compiler.h"
#include "platform/machine.h"
#include "platform/power.h"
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
};

/// Throws InputError, naming the difference, if the plan is for another model or machine. If it is
/// not `to_run`, any machine will do.
BoundPlan bind_plan(const Path& model, const Path& plan, const Platform& platform,
                    bool to_run = true);

/// Compiles the plan, ready for frames.
std::unique_ptr<Pipeline> start(const BoundPlan& bound, const Platform& platform);

}  // namespace parapipe
