#include "planner/mappers/polish.h"

#include <cstdint>
#include <random>

#include "planner/mappers/anneal.h"
#include "planner/mappers/repeats.h"
#include "planner/mappers/window.h"

namespace parapipe {
namespace {

/// Segments of one random length that cover `size` operators, from a random offset.
std::vector<Segment> evenly_spaced_segments(int size, int longest, std::mt19937& random) {
  const int length = std::max(1, longest / 4 + random_below(random, 3 * longest / 4));
  std::vector<Segment> segments;
  for (int begin = -random_below(random, length); begin < size; begin += length) {
    segments.push_back({begin, begin + length});
  }
  return segments;
}

/// Two sweeps of three follow the subgraphs, which hardly depend on each other. The third ignores
/// their borders, so that the choices on both sides of a border can change together. For the same
/// reason, any segment may take in one more operator at each end.
std::vector<Segment> segments_for_sweep(int sweep, const std::vector<Segment>& subgraphs,
                                        const SearchContext& context) {
  const int longest = context.settings().annealing.longest_segment;
  const int size = subgraphs.back().end;
  if (size <= longest) return {{0, size}};

  std::mt19937& random = context.random();
  std::vector<Segment> segments =
      sweep % 3 == 2 ? evenly_spaced_segments(size, longest, random) : subgraphs;
  for (Segment& segment : segments) {
    segment.begin = std::max(segment.begin - random_below(random, 2), 0);
    segment.end = std::min(segment.end + random_below(random, 2), size);
  }
  return segments;
}

/// No one temperature or weight suits every graph, so they vary from one run to the next.
AnnealingRun random_run(Segment segment, int64_t moves_per_operator, double ms_per_mj,
                        const SearchContext& context) {
  const AnnealingSettings& settings = context.settings().annealing;
  const int64_t size = segment.end - segment.begin;
  const int halvings = random_below(context.random(), settings.most_halvings + 1);
  const bool is_compacting = random_below(context.random(), 3) == 0;
  return {.moves = size * std::min(moves_per_operator, settings.moves_per_cubed_size * size * size),
          .heat = settings.hottest / (1 << halvings),
          .compactness = is_compacting ? settings.compactness : 0,
          .ms_per_mj = ms_per_mj};
}

}  // namespace

bool polish(const CostTable& table, Schedule& schedule, double ms_per_mj,
            const SearchContext& context) {
  const SearchSwitches& use = context.settings().use;
  const AnnealingSettings& settings = context.settings().annealing;
  if (!use.annealing || table.processor_count() == 1) return true;
  if (!context.can_afford(rescheduling_ms(table, context))) return false;

  const std::vector<Segment> subgraphs = subgraph_segments(table.dag, settings.longest_segment);
  const RepeatedModules repeats(table.dag);
  int moves_per_operator = settings.first_moves_per_operator;
  int fruitless_sweeps = 0;
  for (int sweep = 0; fruitless_sweeps < settings.fruitless_sweeps; ++sweep) {
    const double work_before_ms = context.work_done_ms();
    const double cost_before_ms = cost_ms(table, schedule, ms_per_mj);

    for (const Segment segment : segments_for_sweep(sweep, subgraphs, context)) {
      if (context.should_stop()) return false;
      const AnnealingRun run = random_run(segment, moves_per_operator, ms_per_mj, context);
      improve_segment(table, schedule, segment, ms_per_mj, context,
                      [&](const Window& window) { return anneal(window, run, context); });
    }

    // Copying placements may take as much work as the annealing did, but no more.
    if (use.repeated_modules) {
      const double annealing_ms = context.work_done_ms() - work_before_ms;
      repeats.copy_placements(table, schedule, ms_per_mj, context.at_most(annealing_ms));
    }

    // Only a sweep with the most moves is evidence that there is nothing more to find.
    const double worthwhile_ms = cost_before_ms * (1 - settings.worthwhile_gain);
    const bool has_gained = cost_ms(table, schedule, ms_per_mj) < worthwhile_ms;
    const bool was_thorough = moves_per_operator >= settings.most_moves_per_operator;
    fruitless_sweeps = was_thorough && !has_gained ? fruitless_sweeps + 1 : 0;

    const double sweep_ms = context.work_done_ms() - work_before_ms;
    if (settings.sweeps_in_reserve * sweep_ms < context.work_left_ms()) {
      moves_per_operator = std::min(2 * moves_per_operator, settings.most_moves_per_operator);
    }
  }
  return true;
}

}  // namespace parapipe
