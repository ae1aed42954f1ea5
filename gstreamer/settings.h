// The element's properties, as the user has set them.
#pragma once

#include <string>
#include <vector>

namespace parapipe::gstreamer {

struct Settings {
  std::string model;
  std::string plan;
  std::string soc;
  /// These three are lists, with commas between their entries.
  std::string mean;
  std::string deviation;
  std::string tensor_ids;
  bool is_bgr = false;
  bool drops = false;
};

std::vector<std::string> entries_of(const std::string& list);

/// Throws InputError, which names the property, if an entry is no number.
std::vector<float> numbers_in(const std::string& list, const std::string& property);

}  // namespace parapipe::gstreamer
