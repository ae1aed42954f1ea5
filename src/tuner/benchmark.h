// Measuring plans against each other. They take short trials, round after round, so that a change
// in the machine's speed touches them all alike.
#pragma once

#include <memory>
#include <vector>

#include "base/progress.h"
#include "planner/timed_lane.h"
#include "runtime/measure.h"
#include "runtime/verify.h"
#include "tuner/result.h"

namespace parapipe {

/// A plan or baseline that has been entered is called a candidate.
class Benchmark {
 public:
  /// All arguments must outlive the benchmark.
  Benchmark(Compiler& compiler, const PlanScope& scope, const std::vector<Frame>& frames,
            const Reference& reference, const Progress& progress);

  /// Compiles the entry's plan and checks its outputs, which also warms it up. An entry with no
  /// plan stands for the reference engine at its default settings. If something is wrong, the entry
  /// is left out and the reason is returned.
  ///
  /// If the same plan was entered before, it is not measured twice: the earlier entry just takes
  /// this one's `baseline` name.
  std::string enter(ScoredPlan entry);

  /// The longest that entering a plan has taken.
  double longest_entry_ms() const { return longest_entry_ms_; }

  bool has(const Plan& plan) const { return find(plan) != kNone; }

  /// The entered plan that runs just as this one does. Its tasks may list their operators in
  /// another order.
  const Plan& entered_as(const Plan& plan) const;

  void withdraw(const Plan& plan);

  /// Runs some candidates in turn, to see when their tasks start and end. Each must be a plan of
  /// one lane with one frame in flight.
  std::vector<TimedLane> time_tasks(const std::vector<Lane>& lanes, const Deadline& deadline);

  /// Gives every candidate a trial, round after round, until the deadline. There is at least one
  /// round. After a few, only the candidates near the best latency or frame rate go on.
  void measure(const Deadline& deadline);

  /// The entries that have had a trial, with their measurements.
  std::vector<ScoredPlan> results() const;

 private:
  struct Candidate {
    ScoredPlan entry;

    /// It has a pipeline if it has a plan, and otherwise the function.
    std::unique_ptr<Pipeline> pipeline;
    FrameFunction run_uncut;

    std::vector<Trial> trials;

    /// How long its last trial took, with the waiting before it.
    double trial_ms = 0;
  };

  int find(const Plan& plan) const;
  void run_trial(Candidate& candidate, double trial_ms, const Deadline& deadline);
  std::vector<Candidate*> leaders();

  Compiler& compiler_;
  const PlanScope& scope_;
  const std::vector<Frame>& frames_;
  const Reference& reference_;
  const Progress& progress_;
  std::vector<Candidate> candidates_;
  double longest_entry_ms_ = 0;
};

}  // namespace parapipe
