// Reads the parapipe-soc file format, in which a user describes the processors of a chip instead of
// leaving them to discovery. docs/formats.md describes the format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_reader.h"
#include "formats/cost_table.h"

namespace parapipe {

/// The speeds of one processor, from which a modelled cost table is computed.
struct Rates {
  /// The arithmetic rate, where a multiply-add counts as two operations.
  double gflops = 0;
  /// The rate on ordinary 3x3 convolutions of stride 1. Their operations are counted as if they
  /// were computed directly, so a faster algorithm shows as a higher rate.
  double gflops_3x3 = 0;
  /// The rate for the bytes that an operator reads and writes.
  double gb_per_s = 0;
  /// A fixed time that is added to every operator.
  double operator_ms = 0;
  /// The power above idle while the processor computes.
  std::optional<double> active_w;
  /// The ONNX operator types that it cannot run.
  std::vector<std::string> lacks;
};

/// The content of a SoC file.
struct Soc {
  std::string name;
  std::vector<Processor> processors;
  /// The rates of each processor, if the file gives them.
  std::vector<std::optional<Rates>> rates;
  /// The power above idle of each processor: its own "active_w", or else the one in its rates.
  std::vector<std::optional<double>> active_w;
  /// The cost of transfers, by source and target processor.
  Grid<Link> links;
  double idle_w = 0;
  /// Pairs of a group of figures and a description of how they were measured, fitted or assumed.
  std::vector<std::pair<std::string, std::string>> basis;
  /// Each processor's entry in the file, so that a later error can point to it.
  std::vector<JsonValue> entries;
};

/// Reads a SoC file. Throws InputError with the place in the file.
Soc read_soc(const JsonValue& document);

/// Reads the SoC file at this path. If there is no such file and the text does not look like a
/// path, returns the built-in description of that name, from socs/.
Soc find_soc(const std::string& name_or_path);

}  // namespace parapipe
