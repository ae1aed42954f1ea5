#include "backends/registry.h"

#include <mutex>

#include "backends/acl/acl.h"
#include "backends/onnxruntime/provider.h"
#include "backends/openvino/openvino.h"
#include "base/text.h"

namespace parapipe {
namespace {

struct Known {
  const char* name;
  std::unique_ptr<Backend> (*open)(const std::string& ort_library);
};

constexpr auto kKnown = std::to_array<Known>({
    {kDefaultEngine,
     [](const std::string& library) { return ort::open_providers(ort::load_library(library)); }},
    {"openvino", [](const std::string&) { return open_openvino(); }},
    {"acl", [](const std::string&) { return open_acl(); }},
});

}  // namespace

std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  names.reserve(kKnown.size());
  for (const Known& known : kKnown) names.emplace_back(known.name);
  return names;
}

Backend& find_backend(const std::string& name, const std::string& ort_library) {
  static std::mutex mutex;
  // Never destroyed: pieces may outlive main().
  static auto& started =
      *new std::map<std::pair<std::string, std::string>, std::unique_ptr<Backend>>;
  const int index = index_of(backend_names(), name);
  if (index == kNone) refuse("there is no engine '{}'{}", name, suggestion(name, backend_names()));
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Backend>& backend = started[{name, ort_library}];
  try {
    if (!backend) backend = kKnown.at(index).open(ort_library);
  } catch (const Error& error) {
    refuse("the engine {} is missing: {}", name, error.what());
  }
  return *backend;
}

}  // namespace parapipe
