#include "runtime/feed.h"

namespace parapipe {
namespace {

void check_unlocked(const Patience& patience, std::unique_lock<std::mutex>& lock) {
  if (patience.is_endless()) return;
  lock.unlock();
  patience.check();
  lock.lock();
}

}  // namespace

void Feed::submit(Frame frame, uint64_t tag, Frame into, const Patience& patience) {
  const double handed_in_ms = now_ms();
  const bool blocks = when_full_ == WhenFull::kBlock;
  std::unique_lock lock(mutex_);
  if (!blocks) drop_stale_outputs();
  const auto is_backed_up = [&] { return entries_.size() - emptied_ >= kMostUntaken; };

  // There are two reasons to wait. Too many outcomes may be untaken, which take() signals, or the
  // pipeline may be full, which only the pipeline signals.
  Pipeline::Ticket ticket;
  while (blocks && !finished_) {
    if (!is_backed_up()) ticket = pipeline_.submit_if_room(frame, into, handed_in_ms);
    if (ticket) break;

    if (is_backed_up()) {
      changed_.wait_for(lock, Timeout(patience.next_spell_ms()));
    } else {
      lock.unlock();
      pipeline_.wait(nullptr, /*or_room=*/true, patience.next_spell_ms());
      lock.lock();
    }
    check_unlocked(patience, lock);
  }
  if (finished_) refuse("the runner is closed, or was told that no more frames will come");

  // A frame that finds the feed backed up is dropped, but still gets an entry and so an outcome.
  if (is_backed_up()) {
    pipeline_.count_drop(/*was_submitted=*/false);
  } else if (!blocks) {
    ticket = pipeline_.submit_live(std::move(frame), std::move(into));
  }
  entries_.push_back({tag, std::move(ticket)});
  changed_.notify_all();
}

void Feed::drop_stale_outputs() {
  const auto outcome_of = [&](const Entry& entry) {
    return entry.ticket ? pipeline_.peek(entry.ticket) : nullptr;
  };
  const auto has_outputs = [&](const Entry& entry) {
    const Outcome* outcome = outcome_of(entry);
    return outcome != nullptr && outcome->error.empty();
  };

  for (auto oldest = entries_.begin() + emptied_; oldest != entries_.end(); ++oldest, ++emptied_) {
    if (!oldest->ticket) continue;
    const Outcome* outcome = outcome_of(*oldest);
    if (outcome == nullptr) return;
    if (outcome->is_dropped) continue;

    if (outcome->error.empty()) {
      const bool is_stale = now_ms() - outcome->delivered_ms > kLongestUntakenMs ||
                            entries_.size() - emptied_ >= kMostUntaken;
      if (!is_stale || std::none_of(oldest + 1, entries_.end(), has_outputs)) return;
      pipeline_.count_drop(/*was_submitted=*/true);
    }
    oldest->error = outcome->error;
    oldest->ticket = nullptr;
  }
}

std::optional<Feed::Tagged> Feed::take(const Patience& patience) {
  std::unique_lock lock(mutex_);
  while (entries_.empty() ||
         (entries_.front().ticket && !pipeline_.is_available(entries_.front().ticket))) {
    if (entries_.empty() && finished_) return std::nullopt;
    if (entries_.empty() && !patience.is_endless()) {
      changed_.wait_for(lock, Timeout(patience.next_spell_ms()));
    } else if (entries_.empty()) {
      changed_.wait(lock);
    } else {
      // Another thread may take this outcome meanwhile, so the loop looks at the front again.
      const Pipeline::Ticket oldest = entries_.front().ticket;
      lock.unlock();
      pipeline_.wait(oldest, /*or_room=*/false, patience.next_spell_ms());
      lock.lock();
    }
    check_unlocked(patience, lock);
  }

  const Entry entry = std::move(entries_.front());
  entries_.pop_front();
  if (emptied_ > 0) --emptied_;
  changed_.notify_all();

  Tagged taken{entry.tag,
               {.error = "it was dropped, since results are not being taken fast enough",
                .is_dropped = true}};
  if (!entry.error.empty()) taken.outcome = {.error = entry.error};
  if (entry.ticket) taken.outcome = pipeline_.take(entry.ticket);
  dropped_ += taken.outcome.is_dropped ? 1 : 0;
  return taken;
}

void Feed::finish() {
  const std::scoped_lock lock(mutex_);
  finished_ = true;
  changed_.notify_all();
}

void Feed::close() {
  pipeline_.close();
  finish();
}

}  // namespace parapipe
