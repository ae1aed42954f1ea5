// Puts the weights that ncnn prepares into huge pages, as the context's pool does for all others.
//
// ncnn takes that memory from posix_memalign(), and has no setting for it. So the linker's --wrap
// sends its calls here. The memory is still the C library's, and ncnn frees it as usual.
#include <sys/mman.h>

#include <cstddef>

// The linker decides these names.
// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)
extern "C" int __real_posix_memalign(void** block, size_t alignment, size_t bytes);

extern "C" int __wrap_posix_memalign(void** block, size_t alignment, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (bytes < kHugePage) return __real_posix_memalign(block, alignment, bytes);

  const int error = __real_posix_memalign(block, kHugePage, bytes);
  if (error == 0) ::madvise(*block, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return error;
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
