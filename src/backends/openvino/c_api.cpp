#include "backends/openvino/c_api.h"

#include <cstdlib>
#include <unordered_map>

#include "backends/engine_message.h"
#include "base/base.h"
#include "base/environment.h"
#include "base/shared_library.h"

namespace parapipe::openvino {
namespace {

/// While it computes, OpenVINO has TBB bind the calling thread to all cores, whatever its options
/// say, so a worker would leave its unit. TBB binds through hwloc, which it starts once in a
/// process, and which binds nothing if told that it describes another system.
void keep_threads_where_they_are(void* library) {
  void* count_numa_nodes = find_symbol(library, "_ZN3tbb6detail2r115numa_node_countEv");
  if (count_numa_nodes == nullptr) return;

  const EngineVariable describes_another_system("HWLOC_THISSYSTEM", "0");
  reinterpret_cast<unsigned (*)()>(count_numa_nodes)();  // this starts TBB's hwloc
}

}  // namespace

Api::Api(const std::string& path) : library_(open_library(path)) {
  if (find_symbol(library_, "ov_get_last_err_msg") == nullptr) {
    refuse("{} is not OpenVINO's C library, of 2024 or later", path);
  }
  keep_threads_where_they_are(library_);
}

void Api::check(int status) const {
  if (status == 0) return;
  const char* last = function<const char*()>("get_last_err_msg")();
  fail("OpenVINO: {}",
       last == nullptr ? fmt::format("status {}", status) : plain_engine_message(last));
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
