#include "backends/onnxruntime/heap_trimming.h"

#include <malloc.h>

namespace parapipe::ort {
namespace {

/// Trimming walks the whole heap, which is not worth doing for less.
constexpr size_t kBytesBetweenTrims = size_t{16} << 20;

thread_local HeapTrimming* this_threads_trimming = nullptr;

}  // namespace

HeapTrimming::HeapTrimming() { this_threads_trimming = this; }

HeapTrimming::~HeapTrimming() {
  this_threads_trimming = nullptr;
  if (has_trimmed_) ::malloc_trim(0);
}

void HeapTrimming::count_allocation(size_t bytes) {
  HeapTrimming* const trimming = this_threads_trimming;
  if (trimming == nullptr) return;

  trimming->bytes_since_trim_ += bytes;
  if (trimming->bytes_since_trim_ < kBytesBetweenTrims) return;
  ::malloc_trim(0);
  trimming->bytes_since_trim_ = 0;
  trimming->has_trimmed_ = true;
}

}  // namespace parapipe::ort
