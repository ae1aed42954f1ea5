// Simulated annealing over which lanes each stream gets, and how finely their tasks are cut. Each
// step is judged by a forecast of the whole workload.
#pragma once

#include <vector>

#include "planner/joint/lane_stock.h"
#include "planner/options.h"

namespace parapipe {

struct StreamPlacement {
  /// Positions in the stream's stock, in the order in which a frame tries them.
  std::vector<int> lanes;
  /// At 0, no task is cut. At 1, none is longer than the most urgent stream on the same units can
  /// wait, and each further step shortens them.
  int fineness = 0;

  auto operator<=>(const StreamPlacement&) const = default;
};
using Placement = std::vector<StreamPlacement>;

/// What a placement is to cope with. It may be more or less than the user has asked for.
struct Demand {
  Workload streams;
  double slowdown = 1;
};

/// By what fraction a stream misses its rate or its deadline. It is 0 if it keeps both.
double shortfall_of(const StreamSpec& stream, const StreamForecast& forecast);

class Placer {
 public:
  /// `stocks` has one for each stream, and streams may share one. Of the limits, only those on
  /// power and CPU time apply.
  Placer(const Workload& streams, std::vector<LaneStock*> stocks, int unit_count,
         const Limits& limits, bool minimises_energy);

  const Placement& first_placement() const { return starts_.front(); }

  Assignment lanes_of(const Placement& placement) const;
  Forecast forecast_of(const Placement& placement, const Demand& demand,
                       const SearchContext& budget, bool with_timeline = false) const;
  bool meets(const Placement& placement, const Demand& demand, const SearchContext& budget) const;

  /// Looks for a placement that meets the demand, and returns whether it has found one. If not, it
  /// leaves the one that misses by least.
  bool repair(Placement& placement, const Demand& demand, const SearchContext& budget) const;

  /// Lowers the energy or the CPU time of a placement that meets the demand, and keeps it so.
  void economise(Placement& placement, const Demand& demand, const SearchContext& budget) const;

 private:
  struct Score {
    double shortfall = 0;
    /// A logarithm, so that a difference is a fraction.
    double cost = 0;
    /// The root mean square of the units' loads. It is least where work is cheap and evenly spread,
    /// so it leads a repair on where the shortfall alone shows no way.
    double strain = 0;

    auto operator<=>(const Score&) const = default;
  };

  Score score_of(const Placement& placement, const Demand& demand,
                 const SearchContext& budget) const;
  Score anneal(Placement& best, const Demand& demand, bool stops_once_met,
               const SearchContext& budget) const;
  void change(Placement& placement, std::mt19937& random) const;
  void change_stream(int stream, StreamPlacement& placed, std::mt19937& random) const;
  int random_lane(int stream, std::mt19937& random) const;
  double tolerable_wait_ms(const Placement& placement, int stream, const UnitSet& units) const;

  const Workload& streams_;
  std::vector<LaneStock*> stocks_;
  int unit_count_;
  Limits limits_;
  bool minimises_energy_;
  /// By stream: the lanes that are quick enough for its deadline, the quickest first.
  std::vector<std::vector<int>> usable_;
  std::vector<Placement> starts_;
};

}  // namespace parapipe
