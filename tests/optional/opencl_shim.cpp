// Arm Compute Library refuses a device without non-uniform work groups, as PoCL's is. This claims
// them, and leaves the size of a group to the driver wherever the one asked for does not divide.
#include <dlfcn.h>

#include <cstddef>
#include <cstdint>

namespace {

template <typename Function>
Function real(Function, const char* name) {
  return reinterpret_cast<Function>(::dlsym(::dlopen("libOpenCL.so.1", RTLD_NOW), name));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): OpenCL's names
extern "C" int clGetDeviceInfo(void* device, uint32_t field, size_t size, void* value,
                               size_t* used) {
  constexpr uint32_t kNonUniformWorkGroups = 0x1065;
  const int status = real(clGetDeviceInfo, "clGetDeviceInfo")(device, field, size, value, used);
  if (field == kNonUniformWorkGroups && value != nullptr) *static_cast<uint32_t*>(value) = 1;
  return status;
}

extern "C" int clEnqueueNDRangeKernel(void* queue, void* kernel, uint32_t axes,
                                      const size_t* offset, const size_t* all, const size_t* group,
                                      uint32_t waits, const void* events, void* event) {
  for (uint32_t axis = 0; group != nullptr && axis < axes; ++axis) {
    if (all[axis] % group[axis] != 0) group = nullptr;
  }
  return real(clEnqueueNDRangeKernel, "clEnqueueNDRangeKernel")(queue, kernel, axes, offset, all,
                                                                group, waits, events, event);
}
// NOLINTEND(readability-identifier-naming)
