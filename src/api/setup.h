// From the user's files to things that run.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "machine/machine.h"
#include "runtime/pipeline.h"

namespace parapipe {

/// The user's choices of what to run on.
struct Platform {
  /// A SoC file or a built-in name; empty to discover this machine.
  std::string soc;
  /// ONNX Runtime's library; empty for the default.
  std::string ort_library;

  std::optional<Soc> read_soc() const;
  /// Takes a moment, to measure the cores.
  Machine discover() const;
  std::unique_ptr<Engine> open_engine(const Model& model) const;
};

/// A plan file, checked against its model and this machine.
struct BoundPlan {
  Model model;
  Workload workload;
  Plan plan;
  Origin origin;
};

/// Throws InputError, naming the difference, if the plan is for another model or machine.
BoundPlan bind_plan(const Path& model, const Path& plan, const Platform& platform);

std::unique_ptr<Pipeline> start(const BoundPlan& bound, const Platform& platform);

}  // namespace parapipe
