#include "backends/memory_pool.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory_resource>
#include <mutex>
#include <set>

#include "base/base.h"
#include "base/dtype.h"
#include "base/fork.h"

namespace parapipe {
namespace {

constexpr size_t kCacheLine = 64;
/// Vector kernels may read a little past the end of a tensor.
constexpr size_t kOverrun = 64;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kSmallestRegion = size_t{64} << 20;

size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

size_t gap_to_huge_page(const char* at) {
  const auto address = reinterpret_cast<uintptr_t>(at);
  return round_up(address, kHugePage) - address;
}

}  // namespace

/// Stands in front of each block.
struct alignas(kCacheLine) MemoryPool::Header {
  Arena* arena;
  /// The block's size, this header included.
  size_t size;
  Header* next_returned;
};

/// One CPU's share of the pool. It hands out the smallest free block that fits, and merges free
/// blocks that are neighbours.
class alignas(kCacheLine) MemoryPool::Arena {
 public:
  Header* allocate(size_t bytes) {
    const size_t size = round_up(sizeof(Header) + bytes + kOverrun, kCacheLine);
    const std::scoped_lock lock(mutex_);
    collect();
    if (free_by_size_.lower_bound({size, nullptr}) == free_by_size_.end() && !grow(size)) {
      return nullptr;
    }
    const auto [found_size, start] = *free_by_size_.lower_bound({size, nullptr});
    remove_free(start, found_size);
    if (found_size > size) add_free(start + size, found_size - size);
    return new (start) Header{this, size, nullptr};
  }

  /// Blocks are often released on another core. This only adds the block to a list, without a lock,
  /// so that no core ever waits for another. The arena's next allocation collects the list.
  void give_back(Header* block) {
    block->next_returned = returned_.load(std::memory_order_relaxed);
    while (!returned_.compare_exchange_weak(block->next_returned, block)) {
    }
  }

  void trim() {
    const std::scoped_lock lock(mutex_);
    collect();
    for (const auto& [start, size] : free_) {
      const size_t gap = gap_to_huge_page(start);
      if (size > gap) ::madvise(start + gap, (size - gap) / kHugePage * kHugePage, MADV_DONTNEED);
    }
  }

 private:
  void collect() {
    for (Header* block = returned_.exchange(nullptr); block != nullptr;
         block = block->next_returned) {
      merge(reinterpret_cast<char*>(block), block->size);
    }
  }

  void merge(char* start, size_t size) {
    if (const auto after = free_.find(start + size); after != free_.end()) {
      size += after->second;
      remove_free(after->first, after->second);
    }
    if (auto before = free_.lower_bound(start); before != free_.begin()) {
      const auto [other, other_size] = *--before;
      if (other + other_size == start) {
        remove_free(other, other_size);
        start = other;
        size += other_size;
      }
    }
    add_free(start, size);
  }

  bool grow(size_t at_least) {
    const size_t size = round_up(std::max(at_least, kSmallestRegion), kHugePage);
    void* mapped = ::mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return false;
    char* start = static_cast<char*>(mapped);
    start += gap_to_huge_page(start);
    ::madvise(start, size, MADV_HUGEPAGE);
    add_free(start, size);
    return true;
  }

  void add_free(char* start, size_t size) {
    free_.emplace(start, size);
    free_by_size_.emplace(size, start);
  }

  void remove_free(char* start, size_t size) {
    free_by_size_.erase({size, start});
    free_.erase(start);
  }

  ForkSafeMutex mutex_;
  std::pmr::unsynchronized_pool_resource nodes_;
  std::pmr::map<char*, size_t> free_{&nodes_};
  std::pmr::set<std::pair<size_t, char*>> free_by_size_{&nodes_};
  std::atomic<Header*> returned_{nullptr};
};

MemoryPool::MemoryPool() : arenas_(std::max(1L, ::sysconf(_SC_NPROCESSORS_CONF))) {}
MemoryPool::~MemoryPool() = default;

void* MemoryPool::allocate(size_t bytes) noexcept {
  if (bytes > std::numeric_limits<size_t>::max() / 4) return nullptr;

  Arena& arena = arenas_[static_cast<size_t>(::sched_getcpu()) % arenas_.size()];
  Header* header = arena.allocate(bytes);
  return header == nullptr ? nullptr : header + 1;
}

void MemoryPool::release(void* block) noexcept {
  if (block == nullptr) return;
  Header* header = static_cast<Header*>(block) - 1;
  header->arena->give_back(header);
}

std::shared_ptr<void> MemoryPool::block(size_t bytes) {
  std::shared_ptr<void> allocated(allocate(bytes), release);
  if (!allocated) throw std::bad_alloc();
  return allocated;
}

Tensor MemoryPool::copy(const Tensor& tensor) {
  Tensor copied(tensor.type(), tensor.shape(), block(tensor.byte_size()));
  std::ranges::copy(bytes_of(tensor), copied.data<char>());
  return copied;
}

void MemoryPool::trim() {
  for (Arena& arena : arenas_) arena.trim();
}

}  // namespace parapipe
