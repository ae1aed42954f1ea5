// Moving plans to other cores of the same kind, for a program that needs theirs for something else.
#pragma once

#include <map>
#include <vector>

#include "formats/plan_scope.h"
#include "platform/topology.h"

namespace parapipe {

class CoreMoves {
 public:
  /// Gives each core on which these processors compute one of `wanted`, of its own kind. A core
  /// that is wanted itself stays where it is. Throws InputError if there are too few of a kind, or
  /// if this process may not use one of them.
  CoreMoves(const std::vector<Processor>& processors, std::vector<int> wanted,
            const Topology& topology);

  /// Whether each core on which the scope's processors compute has been given one.
  bool covers(const PlanScope& scope) const;

  /// The scope must be covered. A driver core that is not wanted moves to the last one that is.
  PlanScope applied_to(const PlanScope& scope) const;

 private:
  Processor moved(Processor processor) const;

  std::vector<int> wanted_;
  std::map<int, int> targets_;
};

}  // namespace parapipe
