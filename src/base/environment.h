// The process's environment variables.
//
// A library should leave its process alone, and changing the environment is not even safe while
// other threads read it. So this is the only file that changes it, and only for engines that take a
// setting in no other way. docs/engines.md lists those variables.
#pragma once

#include <string>

namespace parapipe {

/// The variable's value, which is empty if it is not set.
std::string environment_variable(const char* name);

/// Sets a variable for as long as this object lives. A value that the user has set is left alone.
class EngineVariable {
 public:
  EngineVariable(const char* name, const char* value);
  EngineVariable(const EngineVariable&) = delete;
  EngineVariable& operator=(const EngineVariable&) = delete;
  ~EngineVariable();

  /// Leaves the variable set for good, for an engine that may read it at any later time.
  void keep() { must_unset_ = false; }

 private:
  const char* name_;
  bool must_unset_;
};

}  // namespace parapipe
