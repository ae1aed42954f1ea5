// The memory of weights and of tensors in flight, shared by all pieces of the process.
//
// It comes from the system in large regions that are marked for huge pages, and freed blocks are
// used again, so a steady stream of frames makes no system call and takes no page fault. Each CPU
// has an arena of its own, so a block that is used again is still in that CPU's cache.
#pragma once

#include <parapipe/tensor.h>

#include <memory>
#include <vector>

namespace parapipe {

/// Thread safe. It must outlive its blocks, and never unmaps its regions.
class MemoryPool {
 public:
  MemoryPool();
  ~MemoryPool();

  /// The block is aligned to a cache line. It is null if the system has no more memory.
  void* allocate(size_t bytes) noexcept;
  static void release(void* block) noexcept;

  /// A block that releases itself. Throws std::bad_alloc.
  std::shared_ptr<void> block(size_t bytes);

  /// A tensor with the same elements, in a block of the pool.
  Tensor copy(const Tensor& tensor);

  /// Gives the pages of all free blocks back to the system.
  void trim();

 private:
  class Arena;
  struct Header;

  std::vector<Arena> arenas_;
};

}  // namespace parapipe
