#include "engine/openvino/c_api.h"

#include <unordered_map>

#include "support/base.h"
#include "support/shared_library.h"
#include "support/text.h"

namespace parapipe::openvino {

Api::Api(const std::string& path) : library_(open_library(path)) {
  if (find_symbol(library_, "ov_get_last_err_msg") == nullptr) {
    refuse("{} is not OpenVINO's C library, of 2024 or later", path);
  }
}

void Api::check(int status) const {
  if (status == 0) return;
  const char* last = function<const char*()>("get_last_err_msg")();
  std::string message = last == nullptr ? fmt::format("status {}", status) : valid_utf8(last);
  std::ranges::replace(message, '\n', ' ');
  fail("OpenVINO: {}", message);
}

void* Api::address(const std::string& name) const {
  // The loader's own search takes a lock, on which one worker would wait for another.
  thread_local std::unordered_map<void*, std::unordered_map<std::string, void*>> known;
  void*& found = known[library_][name];
  if (found == nullptr) found = find_symbol(library_, "ov_" + name);
  if (found == nullptr) fail("this OpenVINO lacks ov_{}", name);
  return found;
}

}  // namespace parapipe::openvino
