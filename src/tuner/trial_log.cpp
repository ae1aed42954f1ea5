#include "tuner/trial_log.h"

#include <set>
#include <utility>

namespace parapipe {

void TrialLog::add(int candidate, Trial trial, const Interference& lost, int round) {
  constexpr double kLongEnoughMs = 300;
  records_.push_back({candidate, std::move(trial), is_disturbed_now_, round});
  total_lost_ += lost;
  unjudged_lost_ += lost;
  if (unjudged_lost_.elapsed_ms < kLongEnoughMs) return;

  is_disturbed_now_ = std::exchange(unjudged_lost_, {}).is_disturbing();
  for (; first_unjudged_ < isize(records_); ++first_unjudged_) {
    records_[first_unjudged_].is_disturbed = is_disturbed_now_;
  }
}

std::vector<Trial> TrialLog::counted(int candidate) const {
  const bool leaves_out = can_leave_out_disturbed();
  std::vector<Trial> trials;
  for (const Record& record : records_) {
    if (record.candidate != candidate || (leaves_out && record.is_disturbed)) continue;
    trials.push_back(record.trial);
  }
  return trials;
}

std::map<int, std::vector<Trial>> TrialLog::counted_by_round(int candidate) const {
  const bool leaves_out = can_leave_out_disturbed();
  std::map<int, std::vector<Trial>> trials;
  for (const Record& record : records_) {
    if (record.candidate != candidate || (leaves_out && record.is_disturbed)) continue;
    trials[record.round].push_back(record.trial);
  }
  if (trials.size() > 1) trials.erase(kNone);
  return trials;
}

int TrialLog::trial_count(int candidate) const {
  return static_cast<int>(std::ranges::count(records_, candidate, &Record::candidate));
}

int TrialLog::undisturbed_count(int candidate) const {
  return static_cast<int>(std::ranges::count_if(records_, [&](const Record& record) {
    return record.candidate == candidate && !record.is_disturbed;
  }));
}

int TrialLog::discarded_count() const {
  if (!can_leave_out_disturbed()) return 0;
  return static_cast<int>(std::ranges::count(records_, true, &Record::is_disturbed));
}

bool TrialLog::can_leave_out_disturbed() const {
  std::set<int> all;
  std::set<int> undisturbed;
  for (const Record& record : records_) {
    all.insert(record.candidate);
    if (!record.is_disturbed) undisturbed.insert(record.candidate);
  }
  const auto undisturbed_count = std::ranges::count(records_, false, &Record::is_disturbed);
  const bool has_enough_to_compare = all.size() == 1 || 3 * undisturbed_count >= isize(records_);
  return undisturbed == all && has_enough_to_compare;
}

}  // namespace parapipe
