// From the user's files to things that run.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "platform/machine.h"
#include "platform/power.h"
#include "runtime/pipeline.h"

namespace parapipe {

/// The user's choices of what to run on.
struct Platform {
  /// A SoC file or a built-in name; empty to discover this machine.
  std::string soc;
  /// ONNX Runtime's library; empty for the default.
  std::string ort_library;

  /// A command that prints watts; empty to look for a sensor.
  std::string power_command;

  std::optional<Soc> read_soc() const;
  /// Null if there is no sensor.
  std::unique_ptr<EnergyMeter> open_meter() const;
  /// Takes a moment, to measure the cores.
  Machine discover() const;
  std::unique_ptr<Engine> open_engine(const Model& model) const;
};

/// A plan file, checked against its model and this machine.
struct BoundPlan {
  Model model;
  PlanScope scope;
  Plan plan;
  Origin origin;
};

/// Throws InputError, naming the difference, if the plan is for another model or machine.
/// Unless it is `to_run`, any machine will do.
BoundPlan bind_plan(const Path& model, const Path& plan, const Platform& platform,
                    bool to_run = true);

std::unique_ptr<Pipeline> start(const BoundPlan& bound, const Platform& platform);

}  // namespace parapipe
