// ONNX Runtime's shared library, loaded at run time so that any build of it can be used.
#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>

#include "backends/resources.h"

namespace parapipe::ort {

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

/// Thread safe. Once loaded, a library stays until the process ends.
struct Library {
  const OrtApi& api;
  OrtEnv* env;
  OrtMemoryInfo* cpu_memory;
  std::string path;
  std::string version;
  int minor_version = 0;
  void* handle = nullptr;

  /// The context's, from which its sessions take memory, weights and threads.
  Resources& resources;

  /// The address of a function outside the API's table, or null if the library lacks it.
  void* symbol(const std::string& name) const;

  /// Throws RunError, which explains ONNX Runtime's message, unless the call succeeded.
  void check(OrtStatus* status) const;

  /// Calls a function of the API whose last parameter is its result, and returns that.
  template <typename Result, typename Function, typename... Args>
  Result get(Function function, Args... args) const {
    Result result{};
    check(function(args..., &result));
    return result;
  }

  /// As get(), for an object that the caller must release.
  template <typename Object, typename Function, typename... Args>
  Owned<Object> make(void (*release)(Object*), Function function, Args... args) const {
    return {get<Object*>(function, args...), release};
  }
};

/// The name to give to the system's loader. An empty `path` means PARAPIPE_ORT_LIBRARY if that is
/// set, and else the library that came with parapipe, the one found when it was built, or the
/// system's.
std::string choose_library(std::string_view path);

/// Loads the library that choose_library() names. Throws InputError if it cannot be used.
const Library& load_library(std::string_view path, Resources& resources);

}  // namespace parapipe::ort
