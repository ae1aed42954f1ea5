// The parapipe-soc file format: a description of a chip's processors. docs/formats.md describes it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_reader.h"
#include "formats/cost_table.h"

namespace parapipe {

/// What a modelled cost table is worked out from.
struct Rates {
  double gflops = 0;
  /// On plain 3x3 convolutions of stride 1, counting their operations as if done directly.
  double gflops_3x3 = 0;
  double gb_per_s = 0;
  double operator_ms = 0;
  /// Above idle, while it computes.
  std::optional<double> active_w;
  /// The ONNX operator types that it cannot run.
  std::vector<std::string> lacks;
};

struct Soc {
  std::string name;
  std::vector<Processor> processors;
  /// By processor.
  std::vector<std::optional<Rates>> rates;
  /// By processor: its own field, or else that of its rates.
  std::vector<std::optional<double>> active_w;
  Grid<Link> links;
  double idle_w = 0;
  /// Where each group of figures comes from: measured, fitted or assumed, and how.
  std::vector<std::pair<std::string, std::string>> basis;
  /// Each processor's place in the file, for messages.
  std::vector<JsonValue> entries;
};

/// Throws InputError with the place in the file.
Soc read_soc(const JsonValue& document);

/// A SoC file, or else a built-in description of that name.
Soc find_soc(const std::string& name_or_path);

}  // namespace parapipe
