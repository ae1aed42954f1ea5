// One stream of frames: its queue, its plans, and the order in which its outcomes leave.
#pragma once

#include <parapipe/stats.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/executor.h"
#include "runtime/outcome.h"
#include "runtime/plan_set.h"

namespace parapipe {

struct Flight;

/// How a pipeline stands among others. By default it is alone, and has no rate and no deadline.
struct StreamSetting {
  std::string name;
  Pace pace;
  SharedExecutor executor;
};

/// Thread safe. Every submitted frame gets exactly one outcome, and outcomes become available in
/// the order of submission, except for those of live frames that are dropped. A few frames wait
/// inside, so that a lane never waits for the caller. With no frame in flight, every thread sleeps.
///
/// If it has several plans, each frame goes to the one that is current when a lane takes it. Frames
/// of the old plan finish meanwhile, so a change of plan neither waits nor alters their order.
class Pipeline {
 public:
  /// A claim on one frame's outcome. Dropping it drops the outcome.
  using Ticket = std::shared_ptr<Flight>;

  /// Compiles the plan, which must be valid for the scope. The scope's operators are those of the
  /// compiler's model.
  Pipeline(Compiler& compiler, const PlanScope& scope, const Plan& plan);

  /// The same for a plan that is compiled already. It needs `compilers` only for a frame that feeds
  /// a default, and after a fork.
  Pipeline(const Model& model, Programs programs, PlanScope scope, Plan plan,
           CompilerSource compilers = {});

  /// The general form. It needs `compilers` for spare plans too.
  Pipeline(const Model& model, PlanSet plans, CompilerSource compilers, StreamSetting setting);

  ~Pipeline();

  /// These three are of its first plan. The programs are gone once it is closed.
  const PlanScope& scope() const;
  const Plan& plan() const;
  const Programs& programs() const;

  const std::vector<Port>& inputs() const;
  const std::vector<std::string>& outputs() const;
  const std::vector<Port>& output_ports() const;
  const ModelMetadata& metadata() const;
  const StreamSetting& setting() const;
  /// The frames in flight of all lanes together, in the plan that has most.
  int capacity() const;

  /// Blocks until there is room. The tensors are read in place until the outcome is available.
  /// Throws InputError for a frame that does not fit the model, or if the pipeline is closed.
  /// Outputs that `into` has are written there. The first frame that feeds some set of defaults
  /// waits while the plan is compiled for that set. A caller that has waited already says since
  /// when, because latency and deadline count from then.
  Ticket submit(Frame frame, Frame into = {}, OutputUse use = OutputUse::kKeep,
                std::optional<double> handed_in_ms = {});
  /// The same, but it returns null in place of waiting.
  Ticket submit_if_room(const Frame& frame, const Frame& into, double handed_in_ms);
  /// Never waits for room. As many live frames as the stream's burst may wait for a lane, and a
  /// newer one drops the oldest. The frames of submit() are never dropped, and live frames do not
  /// take up their room.
  Ticket submit_live(Frame frame, Frame into = {}, std::optional<double> handed_in_ms = {});
  bool has_room() const;
  bool is_available(const Ticket& ticket) const;
  /// The outcome if it is available, and otherwise null. It is valid until it is taken.
  const Outcome* peek(const Ticket& ticket) const;
  /// Blocks until the ticket, if given, is available or, if `or_room`, until there is room.
  /// Returns false if `timeout_ms` passed first.
  bool wait(const Ticket& ticket, bool or_room, double timeout_ms = kInfinity) const;
  /// Blocks until the outcome is available. Once for each ticket.
  Outcome take(const Ticket& ticket);

  Stats stats() const;
  /// Counts a result that the caller has dropped, or a frame that it has dropped in place of
  /// submitting it.
  void count_drop(bool was_submitted);

  /// Cancels the frames that are not finished, whose outcomes become errors, and lets go of the
  /// workers.
  void close();
  bool is_closed() const;

  /// These are the only calls that a forked child may make on its parent's pipeline, apart from
  /// those that describe the plan. It must not destroy that pipeline either.
  ///
  /// They return a pipeline of the child's own, with no frames in it. The first shares the parent's
  /// compiled pieces where it can, and throws RunError if an engine cannot be used after a fork.
  std::unique_ptr<Pipeline> copy_for_child() const;
  std::unique_ptr<Pipeline> closed_copy() const;

 private:
  class Impl;
  explicit Pipeline(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace parapipe
