// Decides which of a runner's plans gets the next frame. It reads no clock and has no thread.
//
// One frame at a time gets the plan for latency, and a backlog gets the plan for throughput. The
// runner goes back once it has run empty, or the plan for latency would have kept up for a while.
// It waits twice as long each time that going back has proved a mistake.
//
// It also compares the time of each processor's tasks with what their plan says. If one stays much
// slower, every plan is judged again at that speed, and a clearly better one takes over. Nothing
// shows when an unused processor has recovered, so it is tried again after a while, and after twice
// as long if it is still slow.
#pragma once

#include <vector>

#include "runtime/outcome.h"
#include "runtime/plan_set.h"

namespace parapipe {

/// Not thread safe.
class PlanChooser {
 public:
  /// The plans must outlive it.
  explicit PlanChooser(const PlanSet& set);

  /// A frame has been handed in, while `ahead` others had not left their lanes.
  void note_arrival(int ahead, double now_ms);
  /// A frame has left its lane without an error.
  void note_frame(const Outcome& outcome, double now_ms);

  /// It is always one that is loaded.
  int current() const { return current_; }

  /// A spare plan that would be better still, or kNone.
  int plan_to_load() const { return to_load_; }
  void note_loading_ended(int plan, bool has_succeeded);

 private:
  /// What is known of the speed of one set of units.
  struct Watch {
    UnitSet units;
    /// How many times as long its tasks take. It is 1 unless that has been much more for a while.
    double slowdown = 1;
    double forget_at_ms = kInfinity;
    double memory_ms = 0;

    /// The stretch of frames that is being observed, and the ratio that the last one gave.
    double began_ms = 0;
    int64_t latest_frame = kNone;
    int frames = 0;
    double observed_ms = 0;
    double expected_ms = 0;
    double last_ratio = 1;

    /// Returns whether its slowdown may have changed.
    bool end_stretch_if_due(double now_ms);
  };

  enum class PlanState { kLoaded, kSpare, kUnusable };

  struct PlanFacts {
    PlanState state;
    /// By processor, its position in `watches_`.
    std::vector<int> watches;
    /// By lane. A lane's first frame is slow for reasons of its own.
    std::vector<bool> is_warm;
    /// With the slowdowns that are known.
    double latency_ms = 0;
    double period_ms = 0;
  };

  bool follow_load(int ahead, double now_ms);
  bool forget_old_slowdowns(double now_ms);
  double slowdown_of(const UnitSet& units) const;
  void estimate(int index);
  int best_plan(bool may_be_spare) const;
  void choose();

  const PlanSet& set_;
  std::vector<PlanFacts> facts_;
  std::vector<Watch> watches_;
  int current_ = 0;
  int to_load_ = kNone;

  bool has_backlog_ = false;
  /// How many arrivals in a row have spoken for the other state, and how many there have been in
  /// this one.
  int streak_ = 0;
  int64_t arrivals_in_state_ = 0;
  /// How many times the usual calm is needed to leave the plan for throughput.
  int patience_ = 1;
  bool has_left_at_a_pause_ = true;
  double latest_arrival_ms_ = -kInfinity;
  /// When the plan for latency would have room again, had it been given every frame.
  double would_have_room_ms_ = -kInfinity;
};

}  // namespace parapipe
