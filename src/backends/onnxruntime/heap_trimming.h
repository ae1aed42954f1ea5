// While it makes a session, ONNX Runtime first copies all weights to the C heap, and then moves
// them one by one to our pool. The heap keeps what is freed, so the process would hold them once
// more.
#pragma once

#include <cstddef>

namespace parapipe::ort {

/// While one exists, the heap's free memory goes back to the system as its thread takes more from
/// the pool.
class HeapTrimming {
 public:
  HeapTrimming();
  HeapTrimming(const HeapTrimming&) = delete;
  HeapTrimming& operator=(const HeapTrimming&) = delete;
  ~HeapTrimming();

  /// The pool's allocator calls this for every block.
  static void count_allocation(size_t bytes);

 private:
  size_t bytes_since_trim_ = 0;
  bool has_trimmed_ = false;
};

}  // namespace parapipe::ort
