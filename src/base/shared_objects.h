// One object for each key, shared by all who ask for it, and destroyed when the last lets go.
#pragma once

#include <algorithm>
#include <map>
#include <memory>

#include "base/fork.h"

namespace parapipe {

/// Thread safe. The table holds no object alive by itself.
template <typename Key, typename Object>
class SharedObjects {
 public:
  /// The key's object if someone still holds it, and otherwise what `make` returns, which may be
  /// null. `make` runs without the lock, because it may be slow. If two threads make the same
  /// object at once, both get the one that was finished first.
  template <typename Make>
  std::shared_ptr<Object> get(const Key& key, Make make) {
    std::unique_lock lock(mutex_);
    if (std::shared_ptr<Object> known = objects_[key].lock()) return known;

    lock.unlock();
    std::shared_ptr<Object> made = make();
    lock.lock();

    if (std::shared_ptr<Object> known = objects_[key].lock()) return known;
    objects_[key] = made;
    forget_destroyed();
    return made;
  }

 private:
  /// Sweeps only when the table has doubled, so that the cost for each object is constant.
  void forget_destroyed() {
    if (objects_.size() < sweep_at_) return;
    std::erase_if(objects_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = std::max(sweep_at_, 2 * objects_.size());
  }

  ForkSafeMutex mutex_;
  std::map<Key, std::weak_ptr<Object>> objects_;
  size_t sweep_at_ = 64;
};

}  // namespace parapipe
