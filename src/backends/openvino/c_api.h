// The few functions of OpenVINO's C interface that we call, found in its library at run time. The
// numbers of its element types differ between releases, so they are only ever passed back to it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace parapipe::openvino {

struct Dims {
  int64_t rank;
  int64_t* sizes;
};

struct Names {
  char** names;
  size_t count;
};

struct Version {
  const char* build;
  const char* description;
};

/// Any of its objects, with the function that frees it.
using Object = std::unique_ptr<void, void (*)(void*)>;

/// Thread safe.
class Api {
 public:
  /// Throws InputError if the library does not load.
  explicit Api(const std::string& path);

  /// Calls `ov_<name>`, and throws RunError with OpenVINO's message if that fails.
  template <typename... Args>
  void call(const char* name, Args... args) const {
    check(function<int(Args...)>(name)(args...));
  }

  /// For a function whose last parameter receives an object, to be freed by `ov_<kind>_free`.
  template <typename... Args>
  Object make(const char* kind, const char* name, Args... args) const {
    void* object = nullptr;
    call(name, args..., &object);
    return own(kind, object);
  }

  Object own(const char* kind, void* object) const {
    return {object, function<void(void*)>(std::string(kind) + "_free")};
  }

  template <typename Signature>
  Signature* function(const std::string& name) const {
    return reinterpret_cast<Signature*>(address(name));
  }

  void check(int status) const;

 private:
  void* address(const std::string& name) const;

  void* library_;
};

}  // namespace parapipe::openvino
