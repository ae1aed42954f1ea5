// The Pareto front over latency, frame rate and energy. Its functions take a list of
// predictions and return positions in it, which pick() turns into plans.
#pragma once

#include <vector>

#include "formats/plan.h"

namespace parapipe {

/// The energy of a frame at the rate that the user has named, or else when frames are always
/// waiting. It is infinite if it is not known.
double energy_to_compare(const Prediction& point);

/// The points that no other beats, by rising latency. To be kept, a point must gain more than the
/// fraction `margin` in frame rate or in energy on each quicker one. Of equals, the first is kept.
std::vector<int> pareto_front(const std::vector<Prediction>& points, double margin = 0);

/// The best point by each objective.
struct FrontEnds {
  int latency;
  int throughput;
  /// kNone if no energy is known.
  int energy;
};
FrontEnds front_ends(const std::vector<Prediction>& points);

/// At most `most` of the points: first the ends, and then always the one that is furthest from all
/// before it.
std::vector<int> most_different(const std::vector<Prediction>& points, int most);

/// The same points, in their own order.
std::vector<int> thin(const std::vector<Prediction>& points, int most);

/// The items at these positions.
template <typename Item>
std::vector<Item> pick(const std::vector<Item>& items, const std::vector<int>& positions) {
  std::vector<Item> picked;
  picked.reserve(positions.size());
  for (const int position : positions) picked.push_back(items[position]);
  return picked;
}

/// For plans, or anything else that has a member `predicted`.
template <typename Item>
std::vector<Prediction> predictions_of(const std::vector<Item>& items) {
  std::vector<Prediction> predictions;
  predictions.reserve(items.size());
  for (const Item& item : items) predictions.push_back(item.predicted);
  return predictions;
}

}  // namespace parapipe
