// What `devices` prints.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/plan_scope.h"
#include "formats/soc.h"
#include "report/rendering.h"

namespace parapipe {

/// The processors and engines of this machine, and what is wrong with any of them.
struct DeviceList {
  struct Core {
    /// Equal for cores of equal design and speed. The fastest kind is 0.
    int kind = 0;
    /// Measured, as a fraction of the fastest core's speed.
    double speed = 0;
  };
  struct Usable {
    Processor processor;
    /// Present for the one processor that stands for a CPU core by itself.
    std::optional<Core> core;
    /// As Machine::is_extra. The JSON lists these apart, since programs take its `processors` to
    /// have one entry for each core unless the user has installed or described more.
    bool is_extra = false;
  };
  struct Unusable {
    std::string name;
    /// Completes the sentence "it is ...".
    std::string reason;
  };
  struct EngineStatus {
    std::string name;
    /// Why the engine cannot be loaded. The other fields are filled in only if this is empty.
    std::string problem;
    std::string version;
    /// For an engine that has them: the library that was loaded, and its execution providers.
    std::string library;
    std::vector<std::string> providers;
  };

  std::string cpu_name;
  bool has_unequal_cores = false;
  /// The cores' worth of time that a container allows the process, if it is limited.
  std::optional<double> cpu_limit;
  std::vector<Usable> usable;
  std::vector<Unusable> unusable;
  std::vector<EngineStatus> engines;
  std::optional<std::string> power_sensor;
  /// Whatever will spoil measurements.
  std::vector<std::string> warnings;
};

Rendering render_devices(const DeviceList& devices);

/// For a chip that is not this machine, but whose SoC file gives the rates of every processor.
/// `problem` says why its plans cannot run here.
Rendering render_modelled_soc(const Soc& soc, const std::string& problem);

}  // namespace parapipe
