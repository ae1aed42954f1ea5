// The memory of weights and of tensors in flight, shared by all pieces of the process.
//
// It comes from the system in large chunks that are marked for huge pages, and freed blocks are
// used again, so a steady stream of frames makes no system call and takes no page fault. Each CPU
// has its own share, so a block that is used again is still in that CPU's cache.
#pragma once

#include <parapipe/tensor.h>

#include <cstddef>

namespace parapipe::memory_pool {

/// Aligned to a cache line; null if the system has no more. Thread safe, like all of these.
void* allocate(size_t bytes) noexcept;
void release(void* block) noexcept;

/// Gives the free pages back to the system.
void trim();

/// Throws std::bad_alloc.
std::shared_ptr<void> block(size_t bytes);

Tensor copy(const Tensor& tensor);

/// A read-only copy of `weight` in the pool. Equal weights share one copy while any is in use.
Tensor share(const Tensor& weight);

}  // namespace parapipe::memory_pool
