// The benchmark's trials, with which of them something else on the machine disturbed.
#pragma once

#include <map>
#include <vector>

#include "platform/interference.h"
#include "runtime/measure.h"

namespace parapipe {

/// A trial is often too short for the system's counters to say anything about it. So consecutive
/// trials are judged together, once they have lasted long enough.
class TrialLog {
 public:
  /// `lost` is what others took during the trial. A trial outside the race has no round.
  void add(int candidate, Trial trial, const Interference& lost, int round = kNone);

  /// The trials to judge a candidate by. The disturbed ones are left out, but only if every
  /// candidate has an undisturbed one. Otherwise some would be compared under load with others
  /// without it. To compare several candidates, a third of all trials must be left too, since a few
  /// quiet ones say less than many that were disturbed alike.
  std::vector<Trial> counted(int candidate) const;

  /// The same by round. Those outside the race are left out if it has any others.
  std::map<int, std::vector<Trial>> counted_by_round(int candidate) const;

  int trial_count(int candidate) const;
  int undisturbed_count(int candidate) const;

  /// How many trials counted() leaves out, over all candidates.
  int discarded_count() const;

  /// Whether the latest trials that have been judged were disturbed.
  bool is_disturbed_now() const { return is_disturbed_now_; }

  const Interference& total_lost() const { return total_lost_; }

 private:
  struct Record {
    int candidate;
    Trial trial;
    bool is_disturbed;
    int round;
  };

  bool can_leave_out_disturbed() const;

  std::vector<Record> records_;
  Interference total_lost_;

  /// The records from this position on are not judged yet. They count as the ones before them do.
  int first_unjudged_ = 0;
  Interference unjudged_lost_;
  bool is_disturbed_now_ = false;
};

}  // namespace parapipe
