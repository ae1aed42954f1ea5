#include "base/environment.h"

#include <cstdlib>

namespace parapipe {

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

EngineVariable::EngineVariable(const char* name, const char* value)
    : name_(name), must_unset_(std::getenv(name) == nullptr) {
  if (must_unset_) ::setenv(name, value, /*overwrite=*/0);
}

EngineVariable::~EngineVariable() {
  if (must_unset_) ::unsetenv(name_);
}

}  // namespace parapipe
