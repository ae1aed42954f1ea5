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

class Benchmark {
 public:
  /// All arguments must outlive the benchmark.
  Benchmark(const Model& model, Engine& engine, const PlanScope& scope,
            const std::vector<Frame>& frames, const Reference& reference, const Progress& progress);

  /// Compiles the entry's plan, or the engine's default if it has none, and checks its outputs,
  /// which also warms it up. Returns what is wrong with them, and then leaves it out. A plan that
  /// is already in only lends its `baseline`.
  std::string enter(ScoredPlan entry);

  /// The longest that entering a plan has taken.
  double longest_entry_ms() const { return longest_entry_ms_; }

  bool has(const Plan& plan) const { return find(plan) != kNone; }
  /// The entered plan that runs just as this one does.
  const Plan& entered_as(const Plan& plan) const;
  void withdraw(const Plan& plan);

  /// Runs entered plans of one lane and one frame in flight in turn, to see when their tasks run.
  std::vector<TimedLane> time_tasks(const std::vector<Lane>& lanes, const Deadline& deadline);

  /// Rounds of all entries until the deadline, and at least one. After a few, only those near the
  /// best latency or the best frame rate go on.
  void measure(const Deadline& deadline);

  /// Those that have had a trial.
  std::vector<ScoredPlan> results() const;

 private:
  struct Candidate {
    ScoredPlan entry;
    std::unique_ptr<Pipeline> pipeline;
    std::unique_ptr<Piece> uncut;
    std::vector<Trial> trials;
    /// How long its last trial took.
    double trial_ms = 0;
  };
  int find(const Plan& plan) const;
  void run_trial(Candidate& candidate, double trial_ms, const Deadline& deadline);
  std::vector<Candidate*> leaders();

  const Model& model_;
  Engine& engine_;
  const PlanScope& scope_;
  const std::vector<Frame>& frames_;
  const Reference& reference_;
  const Progress& progress_;
  std::vector<Candidate> candidates_;
  double longest_entry_ms_ = 0;
};

}  // namespace parapipe
