// Measuring plans against each other. They take short turns, round after round, so that a change in
// the machine's speed touches them all alike.
#pragma once

#include <memory>
#include <vector>

#include "api/verify.h"
#include "report/findings.h"
#include "runtime/measure.h"
#include "search/stretches.h"
#include "support/progress.h"

namespace parapipe {

class Contest {
 public:
  /// All arguments must outlive the contest.
  Contest(const Model& model, Engine& engine, const Workload& workload,
          const std::vector<Frame>& frames, const Reference& reference, const Progress& progress);

  /// Compiles the entry's plan, or the engine's default if it has none, and checks its outputs,
  /// which also warms it up. Returns what is wrong with them, and then leaves it out. A plan that
  /// is already in only lends its `baseline`.
  std::string enter(Entry entry);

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

  /// Those that have had a turn.
  std::vector<Entry> results() const;

 private:
  struct Contestant {
    Entry entry;
    std::unique_ptr<Pipeline> pipeline;
    std::unique_ptr<Piece> uncut;
    std::vector<Turn> turns;
    /// How long its last turn took.
    double turn_ms = 0;
  };
  int find(const Plan& plan) const;
  void take_turn(Contestant& contestant, double turn_ms, const Deadline& deadline);
  std::vector<Contestant*> leaders();

  const Model& model_;
  Engine& engine_;
  const Workload& workload_;
  const std::vector<Frame>& frames_;
  const Reference& reference_;
  const Progress& progress_;
  std::vector<Contestant> contestants_;
  double longest_entry_ms_ = 0;
};

}  // namespace parapipe
