// By Dilworth's theorem, the width is the fewest chains that cover the graph, where a chain may
// skip nodes. Every node starts as a chain of its own, and matching a node with a descendant that
// follows it in its chain saves one. So we want a maximum matching of nodes with descendants.
//
// Listing every node's descendants would take quadratic memory, so the matching is found as a flow
// along the graph's own edges. Each node has an entrance and an exit. Every exit starts with one
// unit, every entrance can absorb one, and any amount may pass along an edge or through a node.
#include "planner/width.h"

#include <queue>
#include <ranges>

namespace parapipe {
namespace {

/// A maximum flow by the push-relabel method. It moves many units at once, where augmenting paths
/// would each cross a narrow part of the graph by themselves, and take quadratic time.
class DescendantMatching {
 public:
  explicit DescendantMatching(const Dag& dag) : places_(2 * static_cast<size_t>(dag.size())) {
    for (int node = 0; node < dag.size(); ++node) {
      places_[exit_of(node)].units = 1;
      places_[entrance_of(node)].can_absorb = true;
      connect(entrance_of(node), exit_of(node), dag.size());
      for (const Arc& arc : dag.successors(node)) {
        connect(exit_of(node), entrance_of(arc.node), dag.size());
      }
    }
    flow_greedily(dag);
  }

  int match() {
    measure_distances();
    while (!active_.empty()) {
      const int place = active_.front();
      active_.pop();
      discharge(place);
      if (steps_since_measuring_ > isize(channels_)) measure_distances();
    }
    return matched_;
  }

 private:
  static constexpr int kUnreachable = std::numeric_limits<int>::max() / 2;

  /// Channels come in pairs, and flow through one makes as much room in the other.
  struct Channel {
    int to;
    int room;
  };

  struct Place {
    std::vector<int> channels;
    int units = 0;
    bool can_absorb = false;
    /// At most the number of channels to the nearest place that can absorb a unit.
    int distance = 0;
    /// The channels before this one lead no nearer.
    int next_channel = 0;
  };

  static int entrance_of(int node) { return 2 * node; }
  static int exit_of(int node) { return 2 * node + 1; }
  static int reverse_of(int channel) { return channel ^ 1; }

  void connect(int from, int to, int room) {
    places_[from].channels.push_back(isize(channels_));
    channels_.push_back({to, room});
    places_[to].channels.push_back(isize(channels_));
    channels_.push_back({from, 0});
  }

  /// One pass from the sources to the sinks, which often leaves little to correct. An exit gives a
  /// unit to each entrance that has none, and the rest to the one with the most nodes behind it.
  void flow_greedily(const Dag& dag) {
    const std::vector<int> order = topological_order(dag);
    // By place. A node with several inputs is shared among them, so that it counts only once.
    std::vector<double> nodes_behind(places_.size(), 1);
    for (const int node : std::views::reverse(order)) {
      const auto inputs = dag.predecessors(node);
      for (const Arc& arc : inputs) {
        nodes_behind[entrance_of(arc.node)] += nodes_behind[entrance_of(node)] / isize(inputs);
      }
    }

    for (const int node : order) {
      Place& in = places_[entrance_of(node)];
      if (in.units > 0) absorb(in);
      for (const int channel : in.channels) {
        if (channels_[channel].to == exit_of(node)) push(in, channel, in.units);
      }

      Place& out = places_[exit_of(node)];
      int widest = kNone;
      for (const int channel : out.channels) {
        const int to = channels_[channel].to;
        if (to == entrance_of(node)) continue;
        if (places_[to].units == 0) push(out, channel, 1);
        if (widest == kNone || nodes_behind[to] > nodes_behind[channels_[widest].to]) {
          widest = channel;
        }
      }
      if (widest != kNone) push(out, widest, out.units);
    }
  }

  void absorb(Place& place) {
    place.can_absorb = false;
    --place.units;
    ++matched_;
  }

  /// Makes the distances exact by a breadth-first search, and lists the places whose units can
  /// still be absorbed. The furthest go first, so that their units gather on the way.
  void measure_distances() {
    std::vector<int> reached;
    for (int place = 0; place < isize(places_); ++place) {
      places_[place].distance = places_[place].can_absorb ? 0 : kUnreachable;
      places_[place].next_channel = 0;
      if (places_[place].can_absorb) reached.push_back(place);
    }
    for (int i = 0; i < isize(reached); ++i) {
      const Place& place = places_[reached[i]];
      for (const int channel : place.channels) {
        Place& other = places_[channels_[channel].to];
        if (other.distance != kUnreachable || channels_[reverse_of(channel)].room == 0) continue;
        other.distance = place.distance + 1;
        reached.push_back(channels_[channel].to);
      }
    }

    active_ = {};
    for (int i = isize(reached) - 1; i >= 0; --i) {
      if (places_[reached[i]].units > 0) active_.push(reached[i]);
    }
    steps_since_measuring_ = 0;
  }

  /// Passes the place's units on to places that are nearer. If some are left, its distance was too
  /// low, so it corrects that and waits for another turn.
  void discharge(int index) {
    Place& place = places_[index];
    if (place.can_absorb) absorb(place);

    for (; place.next_channel < isize(place.channels); ++place.next_channel) {
      const int channel = place.channels[place.next_channel];
      const bool is_nearer = places_[channels_[channel].to].distance < place.distance;
      if (is_nearer) push(place, channel, place.units);
      if (place.units == 0) return;
    }

    place.distance = kUnreachable;
    place.next_channel = 0;
    for (const int channel : place.channels) {
      if (channels_[channel].room == 0) continue;
      place.distance = std::min(place.distance, places_[channels_[channel].to].distance + 1);
    }
    steps_since_measuring_ += isize(place.channels);
    if (place.distance < isize(places_)) active_.push(index);
  }

  void push(Place& from, int channel, int most) {
    const int units = std::min({most, from.units, channels_[channel].room});
    if (units == 0) return;

    Place& to = places_[channels_[channel].to];
    if (to.units == 0) active_.push(channels_[channel].to);
    from.units -= units;
    to.units += units;
    channels_[channel].room -= units;
    channels_[reverse_of(channel)].room += units;
  }

  std::vector<Place> places_;
  std::vector<Channel> channels_;
  /// The places that hold units which may yet be absorbed.
  std::queue<int> active_;
  int steps_since_measuring_ = 0;
  int matched_ = 0;
};

}  // namespace

int width(const Dag& dag) { return dag.size() - DescendantMatching(dag).match(); }

}  // namespace parapipe
