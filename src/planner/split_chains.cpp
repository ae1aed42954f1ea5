#include "planner/split_chains.h"

#include <ranges>

#include "base/stats.h"
#include "formats/parts.h"

namespace parapipe {
namespace {

Span hull(Span a, Span b) {
  return a.length() == 0 ? b : Span{std::min(a.from, b.from), std::max(a.to, b.to)};
}

int64_t steps_of(const Division& way) { return (way.size + way.step - 1) / way.step; }

Span on_steps(Span span, const Division& way) {
  return {span.from / way.step * way.step,
          std::min(way.size, (span.to + way.step - 1) / way.step * way.step)};
}

/// Widens each span by its share of the axis, which is at least a step.
void add_shares(const Division& way, const std::vector<double>& shares, std::span<Span> spans) {
  const int64_t steps = steps_of(way);
  const int count = isize(shares);
  double reached = 0;
  int64_t from = 0;
  for (int i = 0; i < count; ++i) {
    reached += shares[i];
    const int64_t to = std::clamp<int64_t>(std::llround(reached * static_cast<double>(steps)),
                                           from + 1, steps - (count - 1 - i));
    spans[i] = hull(spans[i], {from * way.step, to * way.step});
    from = to;
  }
}

}  // namespace

Bands::Bands(const CostTable& table, std::vector<int> processors, std::string_view by)
    : table_(table),
      processors_(std::move(processors)),
      order_(topological_order(table.dag)),
      position_(positions_in(order_)),
      ways_(order_.size(), nullptr) {
  choose_ways(by);
}

void Bands::choose_ways(std::string_view by) {
  const auto is_possible = [&](int op, const Division& way) {
    return steps_of(way) >= isize(processors_) &&
           std::ranges::all_of(processors_, [&](int p) { return table_.can_run(op, p); });
  };
  for (const int op : order_) {
    int best = 0;
    for (const Division& way : table_.divides[op].ways) {
      const bool follows = std::ranges::any_of(way.reads, [&](const auto& read) {
        return ways_[read.first] != nullptr && ways_[read.first]->axis == read.second.axis;
      });
      const bool is_asked_for = way.by == by;
      const int merit =
          (follows && (way.by.empty() || is_asked_for) ? 2 : 0) + (is_asked_for ? 1 : 0);
      if (merit <= best || !is_possible(op, way)) continue;
      best = merit;
      ways_[op] = &way;
    }
  }
  for (const int op : std::views::reverse(order_)) {
    if (ways_[op] == nullptr) continue;
    for (const auto& [source, reach] : ways_[op]->reads) {
      const Division* way = table_.divides[source].along(reach.axis);
      if (ways_[source] == nullptr && way != nullptr && is_possible(source, *way)) {
        ways_[source] = way;
      }
    }
  }
}

bool Bands::admits(int position) const {
  const int op = order_[position];
  return ways_[op] != nullptr || (is_constant(op) && table_.can_run(op, processors_.front()));
}

bool Bands::is_inside(int op, const Band& band) const {
  return position_[op] >= band.begin && position_[op] < band.end;
}

const Reach* Bands::aligned(int source, int reader) const {
  const auto read = ways_[reader]->reads.find(source);
  const bool is_aligned = read != ways_[reader]->reads.end() && ways_[source] != nullptr &&
                          read->second.axis == ways_[source]->axis;
  return is_aligned ? &read->second : nullptr;
}

void Bands::lay_out(const std::vector<double>& shares, Band& band) const {
  const int count = isize(processors_);
  band.spans = Grid<Span>(band.end - band.begin, count);
  for (int at = band.end - 1; at >= band.begin; --at) {
    const int op = order_[at];
    if (is_constant(op)) continue;
    const std::span<Span> spans = band.spans[at - band.begin];
    bool is_needed_whole = false;
    for (const Arc& arc : table_.dag.successors(op)) {
      if (is_constant(arc.node)) continue;
      const Reach* reach = is_inside(arc.node, band) ? aligned(op, arc.node) : nullptr;
      is_needed_whole = is_needed_whole || reach == nullptr;
      for (int i = 0; reach != nullptr && i < count; ++i) {
        const Span made = band.spans[position_[arc.node] - band.begin][i];
        spans[i] = hull(spans[i], reach->of(made, ways_[arc.node]->step));
      }
    }
    if (is_needed_whole || spans[0].length() == 0) add_shares(*ways_[op], shares, spans);
    spans.front().from = 0;
    for (int i = 0; i < count; ++i) {
      spans[i].to = std::max(spans[i].to, i + 1 < count ? spans[i + 1].from : ways_[op]->size);
      spans[i] = on_steps(spans[i], *ways_[op]);
    }
  }
}

void Bands::add_up(Band& band) const {
  const int count = isize(processors_);
  band.times_ms.assign(count, 0);
  band.join_ms = 0;
  for (int i = 0; i < count; ++i) {
    const int p = processors_[i];
    const int neighbour = processors_[i == 0 ? 1 : i - 1];
    const Processor& processor = table_.processors[p];
    const double meeting_ms = processor.task_ms + table_.delay_ms(neighbour, p, 0);
    double& ms = band.times_ms[i] = meeting_ms;
    std::vector<std::pair<int, Span>> copied;
    for (int at = band.begin; at < band.end; ++at) {
      const int op = order_[at];
      if (is_constant(op)) continue;
      const Division& way = *ways_[op];
      const Span span = band.spans[at - band.begin][i];
      ms += part_ms(table_, op, way, span, p);
      for (const auto [source, bytes] : table_.dag.predecessors(op)) {
        if (is_constant(source)) continue;
        const auto read = way.reads.find(source);
        const bool is_own = is_inside(source, band) && aligned(source, op) != nullptr;
        const Span needed = read == way.reads.end() ? Span{} : read->second.of(span, way.step);
        if (is_own && needed == band.spans[position_[source] - band.begin][i]) continue;
        const int known = isize(copied);
        if (intern(copied, {source, needed}) < known) continue;
        const bool is_joined = is_inside(source, band) && !is_own;
        const double copies =
            (is_joined ? 1 : 0) + (needed.length() > 0 ? fraction(needed, read->second.size) : 0);
        ms += copies * bytes / kBytesPerMb * processor.copy_ms_per_mb;
        if (is_joined) ms += processor.task_ms + table_.delay_ms(neighbour, p, bytes / count);
      }
    }
  }
  for (int at = band.begin; at < band.end; ++at) {
    const auto readers = table_.dag.successors(order_[at]);
    const auto later =
        std::ranges::find_if(readers, [&](Arc arc) { return !is_inside(arc.node, band); });
    if (later == readers.end() || is_constant(order_[at])) continue;
    band.join_ms += later->bytes / kBytesPerMb * table_.processors[processors_[0]].copy_ms_per_mb +
                    table_.delay_ms(processors_[1], processors_[0], later->bytes / count);
  }
}

std::optional<Band> Bands::balance(int begin, int end) const {
  constexpr int kTries = 4;
  constexpr double kTiny = 1e-9;
  if (is_constant(order_[begin])) return std::nullopt;
  std::vector<double> shares;
  for (const int p : processors_) {
    double total_ms = kTiny;
    for (int at = begin; at < end; ++at) {
      if (!is_constant(order_[at])) total_ms += table_.ms[order_[at]][p];
    }
    shares.push_back(1 / total_ms);
  }
  std::optional<Band> best;
  Band band{begin, end};
  for (int i = 0; i < kTries; ++i) {
    const double total = sum(shares);
    for (double& share : shares) share /= total;
    lay_out(shares, band);
    add_up(band);
    if (!best || band.ms() < best->ms()) best = band;
    for (int p = 0; p < isize(shares); ++p) shares[p] /= band.times_ms[p] + kTiny;
  }
  return best;
}

void Bands::append(const Band& band, LaneBuilder& lane) const {
  std::vector<Task> tasks;
  int opened_at = band.begin;
  const auto start_tasks = [&] {
    for (Task& task : tasks) lane.add(std::move(task));
    tasks.clear();
    for (const int p : processors_) tasks.push_back({p});
  };
  start_tasks();
  for (int at = band.begin; at < band.end; ++at) {
    const int op = order_[at];
    if (is_constant(op)) {
      tasks.front().operators.push_back(op);
      continue;
    }
    const std::span<const Span> spans = band.spans[at - band.begin];
    const auto is_shared = [&](const Arc& arc) {
      if (is_constant(arc.node) || position_[arc.node] < opened_at) return false;
      const Reach* reach = aligned(arc.node, op);
      return reach == nullptr || std::ranges::any_of(spans, [&](Span span) {
               return reach->of(span, ways_[op]->step).length() == reach->size;
             });
    };
    if (std::ranges::any_of(table_.dag.predecessors(op), is_shared)) {
      start_tasks();
      opened_at = at;
    }
    Split split{op, ways_[op]->axis};
    for (const Span span : spans) split.parts.push_back({"", span});
    const int first = lane.add(std::move(split));
    for (int i = 0; i < isize(tasks); ++i) tasks[i].operators.push_back(first + i);
  }
  start_tasks();
}

}  // namespace parapipe
